"""The properties, the bounds within which they are checked, and the faults that are put back."""

from dataclasses import dataclass

PROPERTIES = (
    "no_effect_twice",
    "no_unapproved_effect",
    "no_lost_debt",
    "no_stuck_run",
    "no_shipment_after_refund",
    "contradiction_is_told",
    "no_effect_during_conflict",
    "tables_accept_every_entry",
    "full_quorum_for_its_arguments",
    "nothing_after_the_deadline",
    "parked_until_the_last_vote",
    "intent_follows_the_record",
    "no_result_dropped",
)


@dataclass(frozen=True)
class Bound:
    # Crashes, takeovers, timeouts, errors, refusals and `Later()` results, in all.
    mishaps: int
    # Cancels, rollbacks, forks and retries of a run, in all.
    repairs: int
    # The payment and its undo are `idempotent`, and not `once`.
    keyed: bool = False
    # The payment needs approval.
    gated: bool = False
    undo_on_failure: bool = False
    # Which repairs may be made, besides the retry of a failed run.
    cancels: bool = True
    rollbacks: bool = True
    forks: bool = True
    # With a quorum, the search is of policy.pml. It has only crashes and takeovers, and only rollbacks.
    quorum: int = 0
    # The search is of carrying.pml, whose repairs are cancels and other people's entries.
    carrying: bool = False

    @property
    def model(self):
        return "carrying" if self.carrying else "policy" if self.quorum else "model"

    def __str__(self):
        if self.carrying:
            return f"carrying: mishaps {self.mishaps}, repairs {self.repairs}"
        if self.quorum:
            return f"policy: quorum {self.quorum}, mishaps {self.mishaps}, repairs {self.repairs}"
        words = [f"mishaps {self.mishaps}", f"repairs {self.repairs}", "idempotent" if self.keyed else "once"]
        words += ["approval"] * self.gated + ["undo_on_failure"] * self.undo_on_failure
        allowed = {"cancel": self.cancels, "rollback": self.rollbacks, "fork": self.forks}
        return ", ".join(words + [f"no {name}" for name in allowed if not allowed[name]])


# The tests search these, and `make model` searches them too.
SMALL = (
    Bound(1, 1),
    Bound(1, 1, gated=True, undo_on_failure=True),
    Bound(1, 1, keyed=True),
    Bound(0, 2, gated=True),
    Bound(3, 0, undo_on_failure=True),
    Bound(1, 2, gated=True, cancels=False, rollbacks=False),
    Bound(1, 0, quorum=2),
    Bound(3, 2, carrying=True),
)
FULL = (
    Bound(4, 0, undo_on_failure=True),
    Bound(4, 0, keyed=True, undo_on_failure=True),
    Bound(0, 3),
    Bound(2, 1, undo_on_failure=True, forks=False),
    Bound(2, 1, keyed=True, forks=False),
    Bound(1, 2, gated=True, undo_on_failure=True, forks=False),
    Bound(2, 1, gated=True, rollbacks=False),
    Bound(2, 2, cancels=False, rollbacks=False),
    Bound(1, 2, rollbacks=False),
    Bound(1, 2),
    Bound(2, 1, quorum=1),
    Bound(2, 1, quorum=2),
    Bound(1, 1, quorum=3),
)
# The bound within which every execution is shown to end.
FOR_LIVELOCK = Bound(1, 1, undo_on_failure=True)


@dataclass(frozen=True)
class Fault:
    # The name that guards it in the Promela files.
    name: str
    caught_by: str
    bound: Bound


FAULTS = (
    Fault("DEBT_OPENED_BY_WORKFLOW", "no_lost_debt", Bound(0, 1)),
    Fault("PLAIN_REPAIR_DROPS_DEBT", "no_lost_debt", Bound(0, 2)),
    Fault("FAILED_UNDO_IS_FINAL", "no_lost_debt", Bound(1, 1)),
    Fault("UNDO_SKIPS_EARLIER_ROLLBACKS", "no_lost_debt", Bound(0, 2)),
    Fault("KEPT_EFFECT_IS_FORGOTTEN", "no_shipment_after_refund", Bound(0, 2)),
    Fault("FORK_IGNORES_PARENTS_UNDO", "no_shipment_after_refund", Bound(0, 2)),
    Fault("REJECTED_CONFLICT_SKIPS_UNDO", "no_lost_debt", Bound(1, 0, undo_on_failure=True)),
    Fault("ONLY_FINISHED_CALLS_ARE_OWED", "no_lost_debt", Bound(0, 1)),
    Fault("CALLBACK_RAISES_NO_CONFLICT", "contradiction_is_told", Bound(1, 0)),
    Fault("CALLBACK_NEEDS_LIVE_RUN", "no_lost_debt", Bound(1, 1)),
    Fault("CONFLICT_IS_CHECKED_TOO_EARLY", "no_effect_during_conflict", Bound(1, 1)),
    Fault("LATE_RESULT_IS_LOST", "contradiction_is_told", Bound(1, 0)),
    Fault("NO_FENCE", "no_effect_twice", Bound(1, 0)),
    Fault("REPEAT_NEEDS_NO_CONSENT", "no_effect_twice", Bound(0, 1)),
    Fault("APPROVAL_OUTLIVES_ROLLBACK", "no_unapproved_effect", Bound(0, 1, gated=True)),
    Fault("STOPPED_RUN_ASKS_NOBODY", "no_stuck_run", Bound(1, 1)),
    Fault(
        "INHERITED_REPEAT_IS_NOT_RECHECKED",
        "no_effect_twice",
        Bound(1, 2, gated=True, cancels=False, rollbacks=False),
    ),
    Fault("RELATIVES_RETRY_IS_OVERLOOKED", "no_effect_twice", Bound(1, 1)),
    Fault("RETRIED_RUN_IGNORES_FORKS", "no_effect_twice", Bound(1, 2, cancels=False, rollbacks=False)),
    Fault("A_PERSON_VOTES_TWICE", "full_quorum_for_its_arguments", Bound(0, 0, quorum=2)),
    Fault("STARTER_MAY_VOTE", "full_quorum_for_its_arguments", Bound(0, 0, quorum=2)),
    Fault("VOTES_SURVIVE_AN_EDIT", "full_quorum_for_its_arguments", Bound(0, 0, quorum=2)),
    Fault("EDIT_KEEPS_THE_ID", "full_quorum_for_its_arguments", Bound(0, 0, quorum=2)),
    Fault("VOTES_ARE_COUNTED_UNLOCKED", "no_stuck_run", Bound(0, 0, quorum=2)),
    Fault("ESCALATION_IGNORES_THE_DEADLINE", "nothing_after_the_deadline", Bound(0, 0, quorum=2)),
    Fault("EVERY_VOTE_WAKES", "parked_until_the_last_vote", Bound(0, 0, quorum=2)),
    Fault("APPROVAL_IS_USED_UNFENCED", "no_effect_twice", Bound(1, 0, quorum=2)),
    Fault("CARRY_CHECKS_ONLY_ITS_POSITION", "intent_follows_the_record", Bound(0, 1, carrying=True)),
    Fault("WRONG_GUESS_GOES_ON", "intent_follows_the_record", Bound(1, 0, carrying=True)),
    Fault("REFUSED_CARRY_DROPS_THE_RESULT", "no_result_dropped", Bound(0, 1, carrying=True)),
)
