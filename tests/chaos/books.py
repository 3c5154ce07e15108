"""The judge of orders. It knows what reached the bank and what people did, and never reads the ledger.

An order is a run and its forks. A fork's id is the first run's, a dot, and a number.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.chaos.order_app import PAYMENTS, REFUNDABLE, STEPS


def order_of(run):
    return run.split(".")[0]


@dataclass
class Repair:
    """One try at a cancel, rollback or fork. One that was refused is struck from the books."""

    run: str
    action: str
    undo: bool
    # The step that a rollback or a fork goes back to the start of.
    to: str | int | None
    began: float
    # None if no answer came, so that it may or may not have been committed.
    accepted: float | None = None

    def reaches(self, step):
        return self.action == "cancel" or STEPS.index(step) >= STEPS.index(self.to)


@dataclass
class Entry:
    """A payment or a shipment."""

    run: str
    step: str
    receipt: str
    reference: str
    released: float
    refunded: float | None = None
    written_off: bool = False

    def __str__(self):
        return f"{self.run}/{self.step} ({self.receipt})"


class Books:
    def __init__(self, failures):
        self.entries = {}
        self.repairs = defaultdict(list)
        # The rest is filled in by the person, before they tell Perdure.
        self.consents = Counter()
        self.approved = set()
        self.rejected = set()
        self._by_order = defaultdict(list)
        self._endings = {}
        self._failures = failures

    def enter(self, run, step, receipt, reference, sender):
        """A second one needs the first to have been refunded, or a consent that no other has used."""
        entry, order = Entry(run, step, receipt, reference, sender.released), order_of(run)
        earlier = [each for each in self._by_order[order] if each.step == step]
        if any(each.reference == reference for each in earlier):
            self._failures["duplicate"].append(f"{entry} came twice under one key")
        elif standing := [each for each in earlier if each.refunded is None]:
            if self.consents[order, step]:
                self.consents[order, step] -= 1
            else:
                self._failures["duplicate"].append(f"{entry} repeats {standing[-1]} with no consent")
        if self._cancelled_at(run, sender.began):
            self._failures["unapproved"].append(f"{entry} was begun after its run was cancelled")
        self.entries[receipt] = entry
        self._by_order[order].append(entry)

    def check_shipment(self, run, paid, sender):
        if (order_of(run), *paid) not in self.approved:
            self._failures["unapproved"].append(f"{run} shipped on {paid}, which nobody approved")
        for receipt in paid:
            payment = self.entries.get(receipt)
            if payment is None:
                self._failures["wrong_result"].append(f"{run} shipped on {receipt!r}, which is no payment")
            elif payment.refunded is not None and payment.refunded < sender.began:
                self._failures["unpaid_shipment"].append(f"{run} shipped on {payment} after its refund")

    def refund(self, run, receipt, now):
        payment = self.entries[receipt]
        if payment.refunded is not None:
            self._failures["duplicate"].append(f"{payment} was refunded again")
            return
        payment.refunded = now
        if run != payment.run:
            self._failures["unapproved"].append(f"{run} refunded {payment}, which is not its own")
        elif not self._may_be_undone(payment):
            self._failures["unapproved"].append(f"{payment} was refunded, and nobody asked for that")

    def judge_ending(self, run, status, error, result):
        """A run that nobody will repair again has ended."""
        self._endings[run] = status
        if not self._may_end(run, status, error or ""):
            self._failures["wrong_ending"].append(f"{run} is {status}: {error}")
        for step, receipt in result.items() if status == "completed" else ():
            entry = self.entries.get(receipt)
            if entry is None or (order_of(entry.run), entry.step) != (order_of(run), step):
                self._failures["lost"].append(f"{run}/{step} never came, and the run was told {receipt!r}")

    def judge_refunds(self):
        """Once everything has ended. Returns how many refunds were owed."""
        owed = [each for each in self.entries.values() if each.step in PAYMENTS and self._is_owed(each)]
        for payment in owed:
            if payment.refunded is None and not payment.written_off:
                self._failures["lost_refund"].append(f"{payment} was to be undone, and was never refunded")
        return len(owed)

    def _is_owed(self, payment):
        if payment.run.startswith(REFUNDABLE) and self._endings.get(payment.run) in ("failed", "rejected"):
            return True
        return any(
            repair.undo
            and repair.accepted
            and repair.reaches(payment.step)
            and payment.released < (self._revived(repair) if repair.action == "cancel" else repair.began)
            for repair in self.repairs[payment.run]
        )

    def _may_be_undone(self, payment):
        if payment.run.startswith(REFUNDABLE) and self._may_fail(payment.run):
            return True
        # A rollback with undo also takes in what an earlier rollback left standing.
        gone_past = False
        for repair in self.repairs[payment.run]:
            gone_past = gone_past or (repair.action != "fork" and repair.reaches(payment.step))
            if gone_past and repair.undo:
                return True
        return False

    def _revived(self, repair):
        """When the run may first have gone on again after this repair."""
        later = [
            r.began for r in self.repairs[repair.run] if r.action == "rollback" and r.began > repair.began
        ]
        return min(later, default=math.inf)

    def _cancelled_at(self, run, moment):
        return any(
            repair.action == "cancel" and repair.accepted and repair.accepted < moment < self._revived(repair)
            for repair in self.repairs[run]
        )

    def _may_fail(self, run):
        return run in self.rejected or self._may_lose_a_payment(order_of(run))

    def _may_lose_a_payment(self, order):
        asked = any(
            r.undo for run, repairs in self.repairs.items() if order_of(run) == order for r in repairs
        )
        return asked or (order.startswith(REFUNDABLE) and order in map(order_of, self.rejected))

    def _may_end(self, run, status, error):
        repairs = [repair for repair in self.repairs[run] if repair.action != "fork"]
        if status == "cancelled":
            return any(
                repair.action == "cancel"
                and not any(later.action == "rollback" and later.accepted for later in repairs[index:])
                for index, repair in enumerate(repairs)
            )
        # A cancellation with undo is taken by a run that has ended too, and that run may keep its status.
        if repairs and repairs[-1].action == "cancel" and repairs[-1].accepted and not repairs[-1].undo:
            return False
        if "was undone" in error:
            return self._may_lose_a_payment(order_of(run))
        return status == "completed" or (
            run in self.rejected and (status == "rejected" or "not happen" in error)
        )
