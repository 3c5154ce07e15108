"""What runs and tenants have spent on model calls, and a run's cap."""

import getpass
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Self

from pydantic import BaseModel, PlainSerializer

from perdure.client.inspection import RunReader
from perdure.client.link import require_open
from perdure.definitions.prices import Dollars, dollars, in_dollars, plain
from perdure.errors import Conflict, InvalidInput
from perdure.messages.positions import split_path, split_position
from perdure.messages.signals import WAKE
from perdure.store import Database
from perdure.store.ledger import Ledger, costs, kinds, runs
from perdure.store.ledger.entries import Entry, NewEntry

_DEFAULT_DAYS = 30
_PAID_FOR = (
    "seq > $2 AND (facts ? 'tokens' OR kind = 'error' AND facts ?| ARRAY['cost', 'spent_prompt_tokens'])"
)

# In JSON it is text such as "0.0000003", never a float and never with an exponent.
Amount = Annotated[Decimal, PlainSerializer(lambda amount: f"{plain(amount):f}", str, "json")]


class Spending(BaseModel):
    """The sums of some model calls. `cost` is in dollars, and leaves out the `unpriced_calls`.

    `cached_tokens` are among the `prompt_tokens`, and `thinking_tokens` among the `completion_tokens`.
    """

    calls: int = 0
    unpriced_calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    thinking_tokens: int = 0
    cost: Amount = Decimal()

    @property
    def shown(self) -> str:
        """The cost for people. It never passes an unknown price off as nothing."""
        if self.calls and self.unpriced_calls == self.calls:
            return "unknown"
        return "at least " * bool(self.unpriced_calls) + in_dollars(self.cost)

    @classmethod
    def of(cls, parts: Iterable["Spending"]) -> Self:
        listed = list(parts)
        return cls.model_validate(
            {name: sum(getattr(s, name) for s in listed) for name in Spending.model_fields}
        )


class CallCost(Spending):
    """One model call: a reply, or an attempt that broke off or was lost. `seq` is its ledger entry.

    `estimated` says that the server gave no counts, so the cost goes by the size of the text.
    """

    seq: int
    step: str
    turn: int
    model: str
    estimated: bool


class RunCost(BaseModel):
    """What a run has spent, rolled back or not. A fork's does not include its parent's.

    `agents` and `models` are by name, dearest first. `max_cost` is the cap in force, if there is one.
    """

    run: str
    max_cost: Amount | None
    total: Spending
    agents: dict[str, Spending]
    models: dict[str, Spending]
    calls: list[CallCost]


class TenantCost(BaseModel):
    """What a tenant has spent on the UTC days from `since` to `until`, erased runs included."""

    tenant: str
    since: date
    until: date
    total: Spending
    days: dict[str, Spending]
    pipelines: dict[str, Spending]
    models: dict[str, Spending]


class RunCosts(RunReader):
    """The methods of `RunHandle` that concern money."""

    async def cost(self) -> RunCost:
        """Return what the run's model calls have cost: in all, and for each agent, model and call."""
        run, ledger = await self._open()
        calls = [
            _call(entry) for entry in await ledger.select(_PAID_FOR, run.inherited, bodies=False, undone=True)
        ]
        return RunCost(
            run=self.id,
            max_cost=await self._cap(run, ledger),
            total=Spending.of(calls),
            agents=_grouped(calls, lambda call: split_path(call.step)[0]),
            models=_grouped(calls, lambda call: call.model),
            calls=calls,
        )

    async def raise_max_cost(self, max_cost: Dollars, *, by: str | None = None) -> None:
        """Let this run spend up to `max_cost` dollars in all. If it waits at its cap, it goes on."""
        wanted = dollars(max_cost, "max_cost", InvalidInput)
        await self._link.temporal()
        run, ledger = await self._open()
        require_open(run)
        if (cap := await self._cap(run, ledger)) is None:
            raise Conflict(f"The pipeline {run.pipeline!r} has no max_cost, so there is none to raise.")
        if wanted < cap:
            raise InvalidInput(
                f"The run may spend {in_dollars(cap)} already. Give the new total, not an increase."
            )
        if wanted > cap:
            raised = kinds.CapRaised(dollars=f"{wanted:f}")
            await ledger.append([NewEntry(raised, costs.CAP, {"by": by or getpass.getuser()})])
        await self._link.ensure_workflow(run, signal=WAKE if run.opened else None)

    async def _cap(self, run: runs.Run, ledger: Ledger) -> Decimal | None:
        declared = (await self._link.described(run) or {}).get("max_cost")
        return (
            None if declared is None else max(Decimal(declared), await costs.raised_cap(ledger) or Decimal())
        )


async def of_tenant(database: Database, tenant: str, since: date | None, until: date | None) -> TenantCost:
    until = until or datetime.now(UTC).date()
    since = since or max(until, date.min + timedelta(_DEFAULT_DAYS)) - timedelta(_DEFAULT_DAYS - 1)
    if since > until:
        raise InvalidInput(f"The first day, {since}, is after the last, {until}.")
    days, pipelines, models = [
        {
            str(name): Spending(**sums)
            for name, sums in (await costs.of_tenant(database, tenant, since, until, by)).items()
        }
        for by in ("day", "pipeline", "model")
    ]
    total = Spending.of(days.values())
    return TenantCost(
        tenant=tenant, since=since, until=until, total=total, days=days, pipelines=pipelines, models=models
    )


def _call(entry: Entry) -> CallCost:
    facts = entry.expect(kinds.Billed).facts
    prompt, completion = facts.counted
    return CallCost(
        seq=entry.seq,
        step=entry.step or "",
        turn=split_position(entry.position)[0],
        model=facts.model,
        estimated=facts.estimated,
        calls=1,
        unpriced_calls=facts.cost is None,
        prompt_tokens=prompt,
        cached_tokens=facts.cached_tokens,
        completion_tokens=completion,
        thinking_tokens=facts.thinking_tokens,
        cost=Decimal(facts.cost or 0),
    )


def _grouped(calls: list[CallCost], name_of: Callable[[CallCost], str]) -> dict[str, Spending]:
    groups = defaultdict(list)
    for call in calls:
        groups[name_of(call)].append(call)
    sums = {name: Spending.of(group) for name, group in groups.items()}
    return dict(sorted(sums.items(), key=lambda pair: (-pair[1].cost, -pair[1].prompt_tokens)))
