"""A `Command`'s model: its settings as data, and whether the run's budgets let a call of it begin."""

from pydantic import SecretStr

from perdure.activities.core import command_setup
from perdure.activities.core.command_setup import CommandSetup, GuestModel
from perdure.activities.core.context import ActivityContext
from perdure.activities.llm import choices, spending
from perdure.activities.llm.choices import Choice
from perdure.activities.tenants import limits
from perdure.definitions import Command, Model, Price
from perdure.definitions.options import seconds
from perdure.messages.models import TokenCounts
from perdure.store.ledger import costs, runs
from perdure.store.ledger.entries import Stream


async def save_setup(ctx: ActivityContext, own: Stream) -> CommandSetup:
    """Record what VM workers need of the deployed `Command`."""
    code = ctx.code(Command)
    setup = CommandSetup(
        run=code.run,
        env=code.env,
        timeout=code.timeout,
        checkpoint_every=code.checkpoint_every,
        model=_as_data(ctx, choices.resolved(ctx.runtime.settings, code.models[0])) if code.models else None,
    )
    await command_setup.save(ctx, own, setup)
    return setup


def _as_data(ctx: ActivityContext, choice: Choice) -> GuestModel | None:
    if not choice.name or choice.api == "bedrock":
        return None
    model, pipeline = choice.model, ctx.pipeline
    return GuestModel(
        name=choice.name,
        api=choice.api,
        base_url=SecretStr(choice.base_url) if choice.base_url else None,
        headers={name: SecretStr(value) for name, value in model.headers.items()},
        key_variable=choice.key_variable,
        params=dict(model.params),
        timeout=seconds(model.timeout, "timeout"),
        price=vars(model.price) if model.price else None,
        max_cost=pipeline.max_cost,
        max_turns=pipeline.max_turns,
        max_tokens=pipeline.max_tokens,
    )


def choice_of(model: GuestModel) -> Choice:
    """Return the model in the form that prices are looked up by."""
    given = model.price or {}
    price = (
        Price(given["input"] or 0, given["output"] or 0, given["cached"], given["cache_write"])
        if given
        else None
    )
    base_url = model.base_url.get_secret_value() if model.base_url else None
    return Choice(Model(model.name, base_url=base_url, price=price), model.name, model.api)


async def spent_budget(ctx: ActivityContext, model: GuestModel) -> str | None:
    """Say which of the run's budgets of turns and tokens is used up, if one is."""
    if model.max_turns or model.max_tokens:
        run = await runs.current(ctx.ledger)
        for name, spent, most in (
            ("turns", run.turns, model.max_turns),
            ("tokens", run.tokens, model.max_tokens),
        ):
            if most and spent >= most:
                return f"The run has spent {spent} {name}, and its max_{name} is {most}."
    return None


async def wait_for_room(ctx: ActivityContext) -> None:
    """Block or fail the step, as an agent would be, unless its program's next model call may begin."""
    if model := (await save_setup(ctx, await ctx.ledger.stream(ctx.path))).model:
        if spent := await spent_budget(ctx, model):
            await ctx.fail(f"{spent} Raise it, deploy, and retry the run.")
        await limits.before_model_call(ctx, model.key_variable)
        await spending.before_call(ctx, choice_of(model), TokenCounts())
        # The VM worker sets the money aside for the call itself.
        await costs.release(ctx.ledger, ctx.position)
