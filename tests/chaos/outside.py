"""The outside service. It counts what reaches it, and judges by that alone: it never reads the ledger."""

import asyncio
import random
import secrets
from collections import Counter, defaultdict

from tests.chaos import script
from tests.chaos.plan import IN_GUEST_CALL, IN_SERVICE

FAILURES = ("duplicate", "lost", "unapproved", "stuck", "wrong_result", "unexpected")


class Outside:
    def __init__(self, seed, crew, striker):
        self.failures = {kind: [] for kind in FAILURES}
        self.counts = Counter()
        # Filled in by the person, before they tell Perdure.
        self.approved = set()
        self.prices = defaultdict(lambda: 100)
        self._receipts = defaultdict(list)
        self._keys = {}
        self._chance = random.Random(seed)
        self._crew, self._striker = crew, striker

    async def price(self, pid, what):
        return self.prices[what]

    async def effect(self, pid, what, key, run, local):
        """Does the work each time it is asked, unless it has seen the key."""
        if key in self._keys:
            self.counts["repeats_stopped_by_key"] += 1
            return self._keys[key]
        receipt = f"receipt-{secrets.token_hex(6)}"
        if key:
            self._keys[key] = receipt
        self._receipts[what].append(receipt)
        self.counts["effects"] += 1
        label = what.split("/")[1]
        if len(self._receipts[what]) > 1:
            self.failures["duplicate"].append(f"{what} was done again, with {'a new' if key else 'no'} key")
        for needed in script.approvals_needed(label):
            if f"{run}/{needed}" not in self.approved:
                self.failures["unapproved"].append(f"{what} came with no valid approval of {needed}")
        await self._striker.reach(pid, IN_SERVICE if pid else IN_GUEST_CALL, label.split("-")[0], run, local)
        # Long enough for faults at random times to find calls under way.
        await asyncio.sleep(self._chance.uniform(0, 0.3))
        return receipt

    async def guest_effect(self, what):
        """A POST from a VM. It may be cut off before it is sent, so it is owed at most once."""
        self.counts["effects_from_guests"] += 1
        return await self.effect(None, what, None, what.split("/")[0], False)

    async def look_up(self, pid, what):
        """The receipt, or None if the effect has not arrived and no longer can."""
        if not self._receipts[what]:
            await self._crew.until_nobody_can_send(what)
        receipt = next(iter(self._receipts[what]), None)
        asker = "reconcile" if pid else "person"
        self.counts[f"{asker}_found_it_{'done' if receipt else 'not_done'}"] += 1
        return receipt

    def judge(self, run, result):
        """Hold a completed run to what it owed. `result` is what it says that it was told."""
        for label in script.owed(run):
            receipts, told = self._receipts[f"{run}/{label}"], result["results"].get(label)
            if not receipts:
                self.failures["lost"].append(f"{run}/{label} never came, and the run was told {told!r}")
            elif told not in receipts:
                self.failures["wrong_result"].append(f"{run}/{label} gave {receipts}, not {told!r}")
        if "log" in result["results"]:
            self._judge_lines(run, result["results"]["log"].split(), result["undone"])
            self._judge_post(run, result["results"]["post"].splitlines()[-1])

    def _judge_post(self, run, told):
        receipts = self._receipts[f"{run}/post"]
        if told.startswith("receipt-") and told not in receipts:
            self.failures["wrong_result"].append(f"{run}/post gave {receipts}, not {told!r}")
        elif not receipts and "still stands" not in told:
            self.failures["lost"].append(f"{run}/post never came, and the run was told {told!r}")

    def _judge_lines(self, run, log, undone):
        for line in script.LINES:
            self.counts["vm_lines_reported_undone" if line in undone else "vm_lines_kept"] += 1
            if log.count(line) > 1:
                self.failures["duplicate"].append(f"{run} has {line} twice in its VM: {log}")
            elif line not in log and line not in undone:
                self.failures["lost"].append(f"{run} lacks {line}, and its agent was not told: {log}")
            elif line in log and line in undone:
                self.failures["wrong_result"].append(f"{run} has {line}, which was reported undone")
