"""The outside service for agents' calls. It judges by what reaches it, and never reads the ledger."""

import asyncio
import contextlib
import secrets
from collections import Counter, defaultdict

from tests.chaos import script
from tests.chaos.arrivals import STOPPED, Arrivals, Sender
from tests.chaos.plan import IN_GUEST_CALL, IN_SERVICE

FAILURES = (
    "duplicate", "lost", "unapproved", "lost_refund", "unpaid_shipment",
    "wrong_result", "wrong_ending", "still", "stuck", "audit", "unexpected",
)  # fmt: skip


class Outside:
    def __init__(self, seed, striker):
        self.failures = {kind: [] for kind in FAILURES}
        self.counts = Counter()
        self.arrivals = Arrivals(seed, striker, self.counts)
        # Filled in by the person and the repairer, before they tell Perdure.
        self.approved = set()
        self.repaired = {}
        self.prices = defaultdict(lambda: 100)
        self._receipts = defaultdict(list)
        self._keys = {}
        self._guests = defaultdict(asyncio.Event)

    async def price(self, pid, what):
        return self.prices[what]

    async def effect(self, pid, what, key, sender):
        """Does the work each time it is asked, unless it has seen the key."""
        sender = Sender(**sender)
        if key in self._keys:
            self.counts["repeats_stopped_by_key"] += 1
            return {"receipt": self._keys[key]}
        if self.arrivals.too_late(what, sender):
            return STOPPED
        receipt = self._carry_out(what, key)
        run, label = what.split("/")
        await self.arrivals.linger(pid, IN_SERVICE, label.split("-")[0], run, sender.local)
        return {"receipt": receipt}

    async def guest_effect(self, what):
        """A POST from a VM. It may be cut off before it is sent, so it is owed at most once."""
        self.counts["effects_from_guests"] += 1
        receipt, run = self._carry_out(what, None), what.split("/")[0]
        self._guests[run].set()
        await self.arrivals.linger(None, IN_GUEST_CALL, "post", run, False)
        return receipt

    async def guest_call(self, run, seconds):
        """Returns once the run's guest has sent a request, or the time is up."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._guests[run].wait(), seconds)

    def _carry_out(self, what, key):
        receipt = f"receipt-{secrets.token_hex(6)}"
        if key:
            self._keys[key] = receipt
        self._receipts[what].append(receipt)
        self.arrivals.note(what, receipt)
        self.counts["effects"] += 1
        run, label = what.split("/")
        if len(self._receipts[what]) > 1:
            self.failures["duplicate"].append(f"{what} was done again, with {'a new' if key else 'no'} key")
        for needed in script.approvals_needed(label):
            if f"{run}/{needed}" not in self.approved:
                self.failures["unapproved"].append(f"{what} came with no valid approval of {needed}")
        return receipt

    def judge_ending(self, run, status, error, result):
        """Hold a run to what it owed. `result` is what it says that it was told."""
        if status != "completed":
            if (status, self.repaired.get(run)) != ("cancelled", "cancel"):
                self.failures["wrong_ending"].append(f"{run} is {status}: {error}")
            return
        for label in script.owed(run):
            receipts, told = self._receipts[f"{run}/{label}"], result["results"].get(label)
            # After a rollback, the person refuses to repeat what has come already.
            kept = run in self.repaired and told.startswith("Not run.")
            if not receipts:
                self.failures["lost"].append(f"{run}/{label} never came, and the run was told {told!r}")
            elif told not in receipts and not kept:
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
