"""Says what a cancellation, a rollback or a fork would do to a run's effects, before anyone commits to it."""

import contextlib
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from pydantic import BaseModel

from perdure.client.records import Effect
from perdure.errors import Conflict
from perdure.messages.positions import split_path
from perdure.protocol.debts import Debt
from perdure.store.ledger import Ledger, effects, requests, rollback, runs


class Preview(BaseModel):
    """What a repair would do.

    Pass `id` to it as `previewed`, and it is refused if the effects have moved on.
    """

    id: str
    # The effects whose undo would be owed, and that have an undo hook.
    undone: list[Effect] = []
    # Those that the run would leave behind, and that would go on standing.
    standing: list[Effect] = []
    # Those that the run would go on from.
    kept: list[Effect] = []
    # The ids of the open requests that would be withdrawn.
    withdrawn: list[str] = []


class _Previewed(Exception):
    """Rolls back the transaction in which a repair was tried."""


async def _id(ledger: Ledger) -> str:
    run, made = await runs.current(ledger), await effects.of_run(ledger)
    return ledger.digest(
        [run.since, run.status, run.cancelling, [[e.intent.seq, e.status, e.undo] for e in made]]
    )


async def require_current(ledger: Ledger, previewed: str | None) -> None:
    """Raise `Conflict` unless the run and its effects are as they were in that preview.

    `ledger` is locked.
    """
    if previewed is not None and previewed != await _id(ledger):
        raise Conflict("The run has changed since the preview, so nothing was done. Look at it again.")


async def tried(
    ledger: Ledger, repair: Callable[[Ledger], Awaitable[object]], described: dict[str, Any] | None
) -> Preview:
    """Make a repair in a transaction that is then rolled back, so that its own code says what it would do."""
    with contextlib.suppress(_Previewed):
        async with ledger.locked() as locked:
            preview, asked = Preview(id=await _id(locked)), await requests.of_run(locked, "open")
            before = {each.intent.seq: Effect(**each.describe()) for each in await effects.of_run(locked)}
            await repair(locked)
            goes_on = not (await runs.current(locked)).cancelling
            for each in await effects.of_run(locked):
                if not each.stands:
                    continue
                if each.debt.state is Debt.OPEN and _has_undo(each, described):
                    preview.undone.append(before[each.intent.seq])
                else:
                    group = preview.kept if goes_on and not each.intent.undone else preview.standing
                    group.append(before[each.intent.seq])
            still = await requests.of_run(locked, "open")
            # A question about a call is withdrawn only to be asked anew.
            preview.withdrawn = [
                each.id
                for each in asked
                if not each.entry.facts.intent and all(each.id != o.id for o in still)
            ]
            raise _Previewed
    return preview


def _has_undo(effect: effects.Effect, described: dict[str, Any] | None) -> bool:
    """Whether the deployed code has a hook for it. If the code does not say, it may have."""
    step, described = split_path(effect.intent.step or "")[0], described or {}
    lacking = described.get("without_undo", {}).get(step, ())
    having = described.get("only_undo", {}).get(step, [effect.tool])
    return bool(effect.key) and effect.tool not in lacking and effect.tool in having


async def of_fork(ledger: Ledger, at: int | str | None, corrected: Collection[str]) -> Preview:
    """Say which of the run's effects a fork would go on from, and which it could make again."""
    async with ledger.snapshot() as view:
        gone = set((await rollback.cut_at(view, await view.page(bodies=False), at, corrected))[1])
        preview = Preview(id=await _id(view))
        for each in await effects.of_run(view):
            if each.stands:
                group = preview.standing if each.intent.undone or each.intent.seq in gone else preview.kept
                group.append(Effect(**each.describe()))
    return preview
