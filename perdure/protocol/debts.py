"""The state machine of a debt, which is the record that one effect must be undone.

A debt is paid when the undo succeeds, and written off when a person gives up on it. What to do next depends
on three states: the debt's, the effect's and the undo's.
"""

from enum import StrEnum, auto
from typing import NamedTuple, assert_never

from perdure.protocol.calls import Refusal, State


class Debt(StrEnum):
    """The state of the debt to undo one effect."""

    NONE = auto()
    OPEN = auto()
    PAID = auto()
    WRITTEN_OFF = auto()
    # The effect has no undo hook.
    IMPOSSIBLE = auto()
    # As far as is known, the effect did not happen.
    NEEDLESS = auto()


class DebtEvent(StrEnum):
    """Something that happens to a debt, and that may move it to another state."""

    OWE = auto()
    PAY = auto()
    WRITE_OFF = auto()
    FIND_NO_HOOK = auto()
    DROP = auto()
    # The effect is attempted again, as when its run is retried.
    RENEW = auto()


class DebtRow(NamedTuple):
    """What each `DebtEvent` does in one state of a debt."""

    owe: Debt | Refusal
    pay: Debt | Refusal
    write_off: Debt | Refusal
    find_no_hook: Debt | Refusal
    drop: Debt | Refusal
    renew: Debt | Refusal


_NOT_OPEN = Refusal("no undo of the call is owed")
_OPEN = Refusal("an undo of the call is owed already")
_UNDONE = Refusal("the call was undone")
_WRITTEN_OFF = Refusal("the undo was written off")

DEBT_TABLE: dict[Debt, DebtRow] = {
    Debt.NONE: DebtRow(
        owe=Debt.OPEN,
        pay=_NOT_OPEN,
        write_off=_NOT_OPEN,
        find_no_hook=_NOT_OPEN,
        drop=_NOT_OPEN,
        renew=Debt.NONE,
    ),
    Debt.OPEN: DebtRow(
        owe=_OPEN,
        pay=Debt.PAID,
        write_off=Debt.WRITTEN_OFF,
        find_no_hook=Debt.IMPOSSIBLE,
        drop=Debt.NEEDLESS,
        renew=_OPEN,
    ),
    # It is owed again if the undo was only said to have happened, and then fails.
    Debt.PAID: DebtRow(
        owe=Debt.OPEN,
        pay=_NOT_OPEN,
        write_off=_NOT_OPEN,
        find_no_hook=_NOT_OPEN,
        drop=_NOT_OPEN,
        renew=_UNDONE,
    ),
    # It is paid after all if the undo's success comes in late.
    Debt.WRITTEN_OFF: DebtRow(
        owe=_WRITTEN_OFF,
        pay=Debt.PAID,
        write_off=_NOT_OPEN,
        find_no_hook=_NOT_OPEN,
        drop=_NOT_OPEN,
        renew=Debt.WRITTEN_OFF,
    ),
    # The undo can be requested again, since a deploy may have added the hook.
    Debt.IMPOSSIBLE: DebtRow(
        owe=Debt.OPEN,
        pay=_NOT_OPEN,
        write_off=_NOT_OPEN,
        find_no_hook=_NOT_OPEN,
        drop=_NOT_OPEN,
        renew=Debt.NONE,
    ),
    Debt.NEEDLESS: DebtRow(
        owe=Debt.OPEN,
        pay=_NOT_OPEN,
        write_off=_NOT_OPEN,
        find_no_hook=_NOT_OPEN,
        drop=_NOT_OPEN,
        renew=Debt.NONE,
    ),
}


def debt_step(debt: Debt, event: DebtEvent) -> Debt | Refusal:
    """Look up what `event` does to a debt that is in the state `debt`."""
    following: Debt | Refusal = getattr(DEBT_TABLE[debt], event.value)
    return following


class Duty(StrEnum):
    """What must be done next about a debt."""

    NOTHING = auto()
    # It is not known yet whether the effect happened.
    AWAIT_EFFECT = auto()
    # Begin the undo, or go on with it.
    UNDO = auto()
    # The undo failed, and a person must retry it or write it off.
    ASK = auto()
    # For these three, only record the `DebtEvent` of the same name.
    OWE = auto()
    PAY = auto()
    DROP = auto()


def duty(debt: Debt, effect: State, undo: State) -> Duty:
    """Return what must be done next, given the states of a debt, of its effect and of the undo call."""
    undone = undo.status == "happened"
    match debt:
        case Debt.NONE | Debt.IMPOSSIBLE:
            return Duty.NOTHING
        case Debt.PAID:
            return Duty.NOTHING if undone else Duty.OWE
        case Debt.WRITTEN_OFF:
            return Duty.PAY if undone else Duty.NOTHING
        case Debt.NEEDLESS:
            return Duty.OWE if undone or effect.status == "happened" else Duty.NOTHING
        case Debt.OPEN:
            return _duty_when_open(effect, undo)
        case _:
            assert_never(debt)


def _duty_when_open(effect: State, undo: State) -> Duty:
    if undo.status == "happened":
        return Duty.PAY
    if undo.status == "in_doubt":
        return Duty.UNDO
    if effect.status == "not_happened":
        return Duty.DROP
    if effect.status == "in_doubt":
        return Duty.AWAIT_EFFECT
    return Duty.UNDO if undo in (State.NEW, State.RETRY_ALLOWED) else Duty.ASK


def may_be_asked_for(debt: Debt, undo: State) -> bool:
    """Return whether a request to undo the effect, from a cancel, rollback or failure, opens a debt."""
    return undo.status != "happened" and debt_step(debt, DebtEvent.OWE) is Debt.OPEN


class Footing(StrEnum):
    """Whether a run may go on from the assumption that an effect happened."""

    # The effect stands, and no undo of it is owed.
    FIRM = auto()
    # Its undo is owed. The run waits to see whether that is paid or written off.
    OWED = auto()
    UNDONE = auto()


def footing(debt: Debt, undo: State) -> Footing:
    """Return whether an effect still stands, given the states of its debt and of its undo call."""
    if undo.status == "happened":
        return Footing.UNDONE
    if debt is Debt.OPEN:
        return Footing.OWED
    # Release 0.1.0 began undos with no debt, so nothing says when one in doubt will be settled.
    return Footing.UNDONE if undo.status == "in_doubt" else Footing.FIRM
