/* What the functions of `perdure.store` do inside one transaction. `FAULT` guards mark faults to put back. */

/* An entry at a position supersedes every worker that read the position before it. */
inline append_at(at) {
    for (other : 0 .. 1) {
        workers[other].moved = workers[other].moved || WORKS_AT(other, at)
    }
    skip
}

/* `effects.later_position`: news of a rolled-back payment goes to a position that no worker holds. */
inline append_about(c) {
    if
    :: IS_UNDO(c) -> append_at(c)
    :: !IS_UNDO(c) && runs[MAKER(c)].live == c -> append_at(MAKER(c))
    :: else
    fi
}

/* `CallHistory._apply`. Sets `contradicted`. */
inline apply(c, what) {
    event = what;
    following = step(STATE(c), event);
    contradicted = contradicts(STATE(c), event);
    check(tables_accept_every_entry, following != REFUSAL);
    if
    :: following != REFUSAL ->
        STATE(c) = following;
        calls[c].unrefuted = calls[c].unrefuted +
            (event == Event_BEGIN || event == Event_RETRY || event == Event_RETRY_KEYED);
        calls[c].successes = calls[c].successes + (event == Event_SUCCEED || event == Event_SUCCEED_REPLACED);
        calls[c].doubled = calls[c].doubled || event == Event_SUCCEED_REPLACED;
        assert(calls[c].unrefuted <= MOST_ATTEMPTS && calls[c].successes <= MOST_ATTEMPTS)
    :: else
    fi
}

/* `CallHistory._result`, for a success or a refusal. */
inline apply_result(c, outcome, was_replaced) {
    contradicted = false;
    if
    :: outcome == ok ->
        apply(c, success_event(
            KEYED, STATE(c), was_replaced, calls[c].doubled, calls[c].successes, calls[c].unrefuted))
    :: else ->
        calls[c].unrefuted--;
        if
        :: !was_replaced -> apply(c, Event_REFUSE)
        :: else
        fi
    fi
}

inline apply_to_debt(p, what) {
    following = debt_step(payments[p].debt, what);
    check(tables_accept_every_entry, following != REFUSAL);
    payments[p].debt = (following == REFUSAL -> payments[p].debt : following)
}

/* `debts.review` */
inline review_debt(p) {
    do
    :: DUTY(p) == Duty_OWE ->
        witness(debt_reopened, true);
        apply_to_debt(p, DebtEvent_OWE)
    :: DUTY(p) == Duty_PAY || DUTY(p) == Duty_DROP ->
        if
        :: calls[UNDO(p)].request -> calls[UNDO(p)].request = NONE; append_at(UNDO(p))
        :: else
        fi;
        apply_to_debt(p, (DUTY(p) == Duty_PAY -> DebtEvent_PAY : DebtEvent_DROP))
    :: DUTY(p) == Duty_ASK && !calls[UNDO(p)].request && FAULT != FAILED_UNDO_IS_FINAL ->
        calls[UNDO(p)].request = undo_failed;
        append_at(UNDO(p))
    :: else -> break
    od;
    skip
}

/* `debts.owe`, for the run's own payments that meet a condition on `each`. */
inline owe(r, among) {
    for (each : 0 .. 1) {
        if
        :: OWNS(r, each) && (among) && may_be_asked_for(payments[each].debt, STATE(UNDO(each))) &&
            !(STATE(PAY(each)) == State_REFUSED && !calls[PAY(each)].retried) &&
            !(FAULT == ONLY_FINISHED_CALLS_ARE_OWED && STATUS(PAY(each)) == Status_IN_DOUBT) ->
            apply_to_debt(each, DebtEvent_OWE);
            review_debt(each)
        :: else
        fi
    }
    skip
}

/* The wish that goes with `owe`. It is kept apart, so that a fault in one leaves the other as it is. */
inline want_refunds(r, among) {
    for (each : 0 .. 1) {
        wishes.refund_wanted[each] = wishes.refund_wanted[each] || (OWNS(r, each) && (among))
    }
    skip
}

inline raise_conflict(c) {
    runs[MAKER(c)].conflicts++;
    world[c].told = true
}

/* `outside.record`: a late result or a callback, in any status of the run. */
inline record_fact(c, outcome, was_replaced, may_conflict) {
    apply_result(c, outcome, was_replaced);
    if
    :: contradicted && may_conflict -> raise_conflict(c)
    :: else
    fi;
    if
    :: calls[c].request &&
        (STATE(c) == State_HAPPENED || (STATE(c) == State_REFUSED && calls[c].request == in_doubt)) ->
        calls[c].request = NONE;
        append_about(c)
    :: else
    fi;
    review_debt(PAYMENT_OF(c))
}

/* `footing.keys_rested_on` */
#define RESTS_ON(r, p) \
    ((runs[r].live == (p) || (runs[r].kept == (p) && FAULT != KEPT_EFFECT_IS_FORGOTTEN)) && \
    (OWNS(r, p) || FAULT != FORK_IGNORES_PARENTS_UNDO))
#define RESTS_ON_ANY(r, kind) ((RESTS_ON(r, 0) && FOOTING(0) == kind) || (RESTS_ON(r, 1) && FOOTING(1) == kind))

/* `footing.obstacle` */
#define OBSTRUCTED(r) (RESTS_ON_ANY(r, Footing_UNDONE) || RESTS_ON_ANY(r, Footing_OWED))

/* `footing.require_firm` */
#define MAY_GO_ON_FROM(r, p) \
    (!RESTS_ON(r, p) || FOOTING(p) == Footing_FIRM || (FOOTING(p) == Footing_OWED && DUTY(p) == Duty_ASK))
#define FIRM(r) (MAY_GO_ON_FROM(r, 0) && MAY_GO_ON_FROM(r, 1))

/* What `append`, the trigger `require_clear_way` and `Invocation._open` demand of an effect's attempt. */
#define WAY_IS_CLEAR(r) \
    (!ENDING(r) && !OBSTRUCTED(r) && (!runs[r].conflicts || FAULT == CONFLICT_IS_CHECKED_TOO_EARLY))

inline close_approval(r) {
    runs[r].approval = NONE;
    runs[r].repeat_shown = false
}

/* `requests.withdrawals` */
inline withdraw_approval(r) {
    if
    :: runs[r].approval == asked || runs[r].approval == granted -> close_approval(r); append_at(r)
    :: else
    fi
}

/* `effects.unasked_doubts` */
inline ask_about_doubts(r) {
    for (each : 0 .. 1) {
        if
        :: OWNS(r, each) && STATUS(PAY(each)) == Status_IN_DOUBT && !calls[PAY(each)].request &&
            FAULT != STOPPED_RUN_ASKS_NOBODY ->
            apply(PAY(each), Event_DOUBT);
            calls[PAY(each)].request = in_doubt;
            append_about(PAY(each))
        :: else
        fi
    }
    skip
}

/* `runs.end` */
inline end_run(r, how) {
    runs[r].status = how;
    runs[r].cancelling = false;
    runs[r].winding_down = NONE;
    runs[r].undo_pending = false;
    withdraw_approval(r);
    ask_about_doubts(r)
}

/* A failure or a rejection: `debts.wind_down` if the pipeline has `undo_on_failure`, or else `runs.end`. */
inline stop_run(r, how, undoes) {
    want_refunds(r, UNDO_ON_FAILURE && !runs[r].winding_down);
    if
    :: (undoes) && !runs[r].winding_down -> runs[r].winding_down = how; owe(r, true)
    :: !(undoes) && !ENDING(r) -> end_run(r, how)
    :: else
    fi
}
