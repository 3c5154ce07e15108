"""Rules that hold for every cell of the state machines, whatever path leads there."""

from itertools import product

import pytest

from perdure.protocol.calls import TABLE, Contradiction, Event, Refusal, Row, State, step
from perdure.protocol.debts import (
    DEBT_TABLE,
    Debt,
    DebtEvent,
    DebtRow,
    Duty,
    Footing,
    debt_step,
    duty,
    footing,
)

BEGUN = [state for state in State if state is not State.NEW]
SUCCESSES = [Event.SUCCEED, Event.SUCCEED_REPLACED]


def after(state, event):
    following = step(state, event)
    return following.state if isinstance(following, Contradiction) else following


def test_every_pair_of_state_and_event_is_spelt_out():
    assert (set(TABLE), set(Row._fields)) == (set(State), set(Event))
    assert (set(DEBT_TABLE), set(DebtRow._fields)) == (set(Debt), set(DebtEvent))


@pytest.mark.parametrize("state", BEGUN)
def test_a_fact_from_outside_is_never_refused(state):
    assert {after(state, event) for event in SUCCESSES} == {State.HAPPENED}
    assert after(state, Event.REFUSE) is (State.HAPPENED if state is State.HAPPENED else State.REFUSED)


@pytest.mark.parametrize("state", [State.SAID_NOT, State.REFUSED])
def test_a_success_that_the_ledger_denied_is_a_contradiction(state):
    assert all(isinstance(step(state, event), Contradiction) for event in SUCCESSES)


def test_nothing_takes_a_proven_success_back():
    found = [after(State.HAPPENED, event) for event in Event]
    assert {each for each in found if not isinstance(each, Refusal)} == {State.HAPPENED}


def test_a_call_with_no_key_is_made_again_only_if_it_did_not_happen():
    allowed = {state for state in BEGUN if not isinstance(step(state, Event.RETRY), Refusal)}
    assert allowed == {state for state in BEGUN if state.status == "not_happened"}


def test_an_open_debt_is_closed_only_by_a_settlement():
    closing = {event for event in DebtEvent if not isinstance(debt_step(Debt.OPEN, event), Refusal)}
    assert closing == {DebtEvent.PAY, DebtEvent.WRITE_OFF, DebtEvent.FIND_NO_HOOK, DebtEvent.DROP}


def test_what_a_debt_calls_for_is_allowed_and_comes_to_rest():
    for debt, effect, undo in product(Debt, BEGUN, State):
        for _ in range(2):
            if (due := duty(debt, effect, undo)) in (Duty.OWE, Duty.PAY, Duty.DROP):
                debt = debt_step(debt, DebtEvent(due.value))
                assert not isinstance(debt, Refusal), (due, effect, undo)
        assert duty(debt, effect, undo) not in (Duty.OWE, Duty.PAY, Duty.DROP), (debt, effect, undo)


def test_an_open_debt_is_dropped_only_if_its_effect_did_not_happen():
    for effect, undo in product(BEGUN, State):
        due = duty(Debt.OPEN, effect, undo)
        assert due is not Duty.NOTHING
        assert due is not Duty.DROP or effect.status == "not_happened"


def test_no_run_goes_on_from_an_effect_that_may_be_undone():
    for debt, undo in product(Debt, State):
        clear = debt is not Debt.OPEN and undo.status == "not_happened"
        assert (footing(debt, undo) is Footing.FIRM) == clear
