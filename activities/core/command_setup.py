"""What an agent worker tells VM workers of a `Command`, since they have none of the app's code."""

from decimal import Decimal
from typing import Any

from pydantic import BaseModel, SecretStr

from perdure.activities.core.context import ActivityContext
from perdure.messages.models import Api
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Stream
from perdure.values import Contract


class GuestModel(BaseModel):
    """The model that a program may call, and the run's budgets. The key is looked up at each call."""

    name: str
    api: Api
    # These two may hold a credential.
    base_url: SecretStr | None
    headers: dict[str, SecretStr]
    key_variable: str
    params: dict[str, Any]
    timeout: float | None
    price: dict[str, Decimal | None] | None
    max_cost: Decimal | None
    max_turns: int | None
    max_tokens: int | None


class CommandSetup(BaseModel):
    run: str
    env: dict[str, str]
    timeout: float
    checkpoint_every: float
    model: GuestModel | None


_CONTRACT = Contract(CommandSetup, "A command's setup")


async def save(ctx: ActivityContext, own: Stream, setup: CommandSetup) -> None:
    """Record the setup in the step's own stream, unless that has it already."""
    stored, last = _CONTRACT.store(setup), own.last(kinds.CommandSetup)
    if not (last and last.value.same(stored)):
        await ctx.commit([ctx.new_entry(kinds.CommandSetup(), stored, position=own.position)], own)


async def load(ctx: ActivityContext) -> CommandSetup | None:
    """Return the step's latest setup. An agent has none."""
    last = (await ctx.ledger.stream(ctx.path)).last(kinds.CommandSetup)
    setup: CommandSetup | None = _CONTRACT.restore(last.value) if last else None
    return setup
