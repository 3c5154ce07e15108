"""For any plan, changes to the world and forks: no effect runs under an approval whose scope has changed."""

import re
from collections import Counter

from hypothesis import strategies as st

from perdure import Conflict
from perdure.client.temporal import connect_temporal
from perdure.testing import eventually
from tests.properties import plans
from tests.properties.plans import LARGE, READS
from tests.properties.seeded import on_the_stack
from tests.waiting import has_work

_MOVES = st.sampled_from(["go on", *READS, *READS, "fork", "fork with a correction", "roll back"])
# What happens each time that the run comes to rest, with a number that picks the request or the entry.
SCENES = st.tuples(
    plans.PLANS, st.booleans(), st.lists(st.tuples(_MOVES, st.integers(0, 99)), min_size=5, max_size=8)
)


async def at_rest(run, temporal):
    """Once it has ended, or every branch waits for a person or an event. Only then does the world change."""

    async def resting():
        before = await run.show()
        if before.status not in ("running", "waiting"):
            return before
        busy = await has_work(temporal.get_workflow_handle(run.id))
        timers = any("seconds to pass" in reason for reason in before.waiting_for)
        still = before.status == "waiting" and (await run.show()).entries == before.entries
        return before if still and not busy and not timers else None

    return await eventually(resting, timeout=30, interval=0.02)


def items(path):
    return re.findall(r"\[\d+\]", path)


class Scene:
    def __init__(self, built, client, temporal, counts):
        self.built, self.client, self.temporal, self.counts = built, client, temporal, counts
        # For each request that was approved, the world and the run's input at that moment.
        self.approved = {}
        self.amount = 5

    async def play(self, moves):
        run = await self.client.start("p", self.amount)
        moves = list(moves)
        while (shown := await at_rest(run, self.temporal)).status == "waiting" or moves:
            assert shown.status in ("waiting", "completed"), shown.error
            await self.audit(run)
            move, number = moves.pop() if moves else ("go on", 0)
            if move in READS:
                self.built.world[move] += 1
            if move.startswith(("fork", "roll")):
                run = await self.cut(run, shown, move, number)
            elif shown.status == "waiting":
                await self.release(run, shown, number)
        assert shown.status == "completed", shown.error
        await self.audit(run)

    async def release(self, run, shown, number):
        events = re.findall(r"the event '(.*?)'", " ".join(shown.waiting_for))
        choices = [*shown.requests, *events]
        if isinstance(choice := choices[number % len(choices)], str):
            await run.send(choice, True)
        else:
            self.approved[choice.id] = self.built.world | {"input": self.amount, "total": self.amount}
            await self.client.approve(choice.id)

    async def cut(self, run, shown, move, number):
        live = [entry.seq for entry in await run.ledger(payloads=False) if not entry.undone]
        at = live[-1 - number % len(live)]
        if move == "roll back":
            await run.rollback(at)
            return run
        amount = LARGE * 100 - self.amount if "correction" in move else self.amount
        values = {"input": amount} if amount != self.amount else None
        try:
            fork = await run.fork(f"{run.id}f", at=at, values=values, effects=True)
        except Conflict as refusal:
            self.counts["refused corrections"] += 1
            place = re.search(r"at or before the step '(.*?)'", str(refusal))[1]
            try:
                fork = await run.fork(f"{run.id}f", at=place, values=values, effects=True)
            except Conflict as again:
                raise AssertionError(f"The place that was named is refused too: {again}") from None
        if shown.status == "waiting":
            await run.cancel()
        self.amount = amount
        self.counts["forks"] += 1
        return fork

    async def audit(self, run):
        """Checks each new effect against the approvals that the plan's generator says cover it."""
        ledger = [entry for entry in await run.ledger(payloads=False) if not entry.undone]
        for intent in ledger:
            if (found := self.built.effects.pop(intent.facts.get("key"), None)) is None:
                continue
            found |= {"input": self.amount, "total": self.amount}
            name = re.match(r"\w+", intent.step)[0]
            place, covers = self.built.covered[name]
            used = [entry for entry in ledger if entry.kind == "used" and entry.seq < intent.seq]
            for cover in covers:
                if all(large == (self.amount > LARGE) for large in cover.place.needs_large):
                    self.check_cover(cover, place, intent, used, found)
            if name.startswith("gated"):
                own = [entry for entry in used if entry.position == intent.position][-1]
                assert self.approved[own.facts["request"]]["price"] == found["price"]

    def check_cover(self, cover, place, intent, used, found):
        shared = sum(a == b for a, b in zip(cover.place.eaches, place.eaches, strict=False))
        latest = {}
        for entry in sorted(used, key=lambda entry: (re.findall(r"#\d", entry.step), entry.seq)):
            same_item = items(entry.step)[:shared] == items(intent.step)[:shared]
            if re.match(r"\w+", entry.step)[0] == cover.approval and same_item:
                latest[tuple(items(entry.step))] = entry
        assert len(latest) == 2 ** (len(cover.place.eaches) - shared), f"{intent.step} ran unapproved"
        for entry in latest.values():
            then = self.approved[entry.facts["request"]]
            changed = {name: (then[name], found[name]) for name in cover.over if then[name] != found[name]}
            assert not changed, f"{intent.step} ran on a stale approval, {entry.step}"
            self.counts["covered effects"] += 1
            self.counts["approvals given again"] += sum(each.step == entry.step for each in used) > 1


async def test_no_effect_runs_under_an_approval_whose_scope_has_changed(harness, client, model):
    model.script = plans.script
    temporal, counts, kinds = await connect_temporal(harness.settings), Counter(), set()

    async def holds(scene):
        shape, local, moves = scene
        built = plans.Built(shape, dict.fromkeys(READS, 0), local)
        kinds.update(built.kinds)
        async with harness.serve(built.pipeline):
            await Scene(built, client, temporal, counts).play(moves)

    await on_the_stack(SCENES, 25, holds)
    print(dict(counts))
    assert kinds == plans.KINDS
    assert len(counts) == 4 and min(counts.values()) >= 3, counts
