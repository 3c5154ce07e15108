"""Builds the client's records of requests, with people's answers and the warnings for an approver."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from perdure.client.records import Answer, Effect, Request, WaivedCheck
from perdure.messages.plan import Plan
from perdure.messages.positions import same_item, split_path
from perdure.messages.requests import request_kind
from perdure.store import Database
from perdure.store.ledger import Ledger, debts, effects, footing, kinds, relatives, requests, waivers
from perdure.store.ledger.entries import RUN, Entry, of_kind


async def describe(database: Database, tenant: str, stored: Sequence[requests.Request]) -> list[Request]:
    """Convert stored requests to records. What concerns a whole run is read once for all of its requests."""
    waiving = await waivers.possible_in(database, tenant, {each.run for each in stored}) if stored else ()
    views = {each.run: _RunView(each.ledger(database, tenant), each.run in waiving) for each in stored}
    return [await views[each.run].record(each) for each in stored]


class _RunView:
    """Reads what a run's requests have in common, when it is first needed."""

    def __init__(self, ledger: Ledger, may_have_waivers: bool) -> None:
        self._ledger = ledger
        self._waivers: list[waivers.Waiver] | None = None if may_have_waivers else []
        self._effects: list[effects.Effect] | None = None
        self._run_entries: list[Entry] | None = None

    async def record(self, stored: requests.Request) -> Request:
        shown, ledger = Request.of(stored), self._ledger
        facts = stored.entry.facts
        if shown.repeats and "uid" in shown.repeats:
            shown.repeats = await relatives.looked_up(ledger.database, ledger.tenant, shown.repeats)
        if (shown.kind, shown.status) == ("approval", "open") and (shown.relatives or stored.entry.epoch):
            obstacle = await footing.obstacle(ledger)
            shown.why = f"{obstacle.text} {shown.why}".strip() if obstacle else shown.why
        if facts.escalate_after is not None:
            shown.escalates_at = stored.entry.at + timedelta(seconds=facts.escalate_after - facts.age)
        if request_kind(stored.kind).binding:
            await self._add_warnings(shown, stored)
        if stored.status != "open" or facts.quorum > 1:
            await self._add_history(shown, stored, await requests.entries_about(ledger, stored))
        return shown

    async def _add_warnings(self, shown: Request, stored: requests.Request) -> None:
        if self._waivers is None:
            self._waivers = await waivers.of_run(self._ledger)
        step = stored.entry.step or ""
        shown.waived = [
            WaivedCheck.of(each)
            for each in self._waivers
            if each.holds_at(2**63 if stored.status == "open" else stored.entry.seq)
            and same_item(step, each.request.step or "")
        ]
        if stored.entry.epoch:
            cuts = [cut for cut in of_kind(await self._at_run(), kinds.Cut) if cut.seq < stored.entry.seq]
            shown.rolled_back = [
                Effect(**each.describe(), run=each.inherited_from or stored.run_id)
                for each in await self._all_effects()
                if each.status != "not_happened"
                and any(debts.within(each.intent.seq, cut.facts.undone) for cut in cuts)
                and same_item(step, each.intent.step or "")
            ]

    async def _add_history(
        self, shown: Request, stored: requests.Request, entries: list[Entry[kinds.AboutRequest]]
    ) -> None:
        shown.answers = [Answer.of(each) for each in of_kind(entries, kinds.Answer)]
        ending: Entry | None = next(iter(of_kind(entries, kinds.Void)), None)
        if ending:
            shown.withdrawn = {"why": ending.payload["why"], "changes": ending.payload.get("changes", [])}
        for used in of_kind(entries, kinds.Used):
            ending, shown.withdrawn = await self._end_of(used)
            shown.effects = [Effect(**each.describe()) for each in await self._allowed(stored, used, ending)]
        if about := stored.entry.facts.intent:
            [intent] = await self._ledger.numbered([about], bodies=False)
            shown.effects = [Effect(**(await effects.of_call(self._ledger, intent))[0].describe())]
        if ending:
            shown.replaced_by = await requests.successor(self._ledger, stored, ending.seq)

    async def _end_of(self, used: Entry) -> tuple[Entry | None, dict[str, Any] | None]:
        """Return the entry at which a used approval ceased to hold, and why, if it has."""
        later = await self._ledger.at([used.position, f"{used.position}:approval"], undone=True)
        ends: list[Entry] = [
            each for each in of_kind(later, kinds.Lapsed, kinds.Verdict) if each.seq > used.seq
        ]
        if used.undone:
            ends += [
                c for c in of_kind(await self._at_run(), kinds.Cut) if debts.within(used.seq, c.facts.undone)
            ]
        if not (end := min(ends, key=lambda each: each.seq, default=None)):
            return None, None
        why = {"rollback": "the run was rolled back", "verdict": "the check was run again"}
        changes = end.payload if end.kind == "lapsed" else []
        return end, {"why": why.get(end.kind, "what it covered has changed"), "changes": changes}

    async def _allowed(
        self, stored: requests.Request, used: Entry, ending: Entry | None
    ) -> list[effects.Effect]:
        """Return the effects that were made under a used approval."""
        asked = stored.entry
        name, made = split_path(asked.step or "")[0], await self._all_effects()
        if asked.facts.tool and stored.kind == "approval":
            position = asked.position.removesuffix(":approval")
            own = [e for e in made if (e.intent.position, e.intent.epoch) == (position, used.epoch)]
            return own or [e for e in made if e.intent.seq == used.seq + 1]
        plan = Plan.model_validate(of_kind(await self._at_run(), kinds.Started)[-1].payload["plan"])
        covered = {
            step for step, node in plan.steps.items() if name in (*plan.approvals_before[step], *node.guards)
        }
        # In a loop, the next pass's approval takes over.
        passes = await self._ledger.done_under(name) if "#" in asked.position else []
        ends = [
            done.seq
            for done in passes
            if done.seq > used.seq + 1
            and split_path(done.position)[0] == name
            and same_item(done.position, asked.position)
        ]
        until = min([*ends, ending.seq if ending else 2**63])
        return [
            each
            for each in made
            if used.seq < each.intent.seq < until
            and split_path(each.intent.step or "")[0] in covered
            and same_item(asked.step or "", each.intent.step or "")
        ]

    async def _all_effects(self) -> list[effects.Effect]:
        if self._effects is None:
            self._effects = await effects.of_run(self._ledger)
        return self._effects

    async def _at_run(self) -> list[Entry]:
        if self._run_entries is None:
            self._run_entries = await self._ledger.at([RUN])
        return self._run_entries
