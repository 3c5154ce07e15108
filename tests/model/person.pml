/* A person answers every request in the end, rightly or wrongly, and may repair a run at any time. */

/* ---- Approvals and conflicts ---- */

inline answer_approval(r) {
    if
    :: d_step {
        printf("a person approves the payment of run %d (shown as a repeat: %d)\n", r, runs[r].repeat_shown);
        wishes.approved[r] = GATED;
        wishes.repeat_allowed = wishes.repeat_allowed || runs[r].repeat_shown;
        runs[r].approval = granted;
        append_at(r)
    }
    :: d_step {
        printf("a person rejects the payment of run %d\n", r);
        runs[r].approval = denied;
        append_at(r)
    }
    fi
}

inline answer_conflict(r) {
    runs[r].conflicts--;
    if
    :: d_step { printf("a person approves a conflict of run %d\n", r); witness(conflict, true); skip }
    /* `decisions._end`. For a run that has ended or is ending, to reject is the same as to approve. */
    :: d_step {
        runs[r].status == running && !ENDING(r) ->
        printf("a person rejects a conflict of run %d\n", r);
        stop_run(r, rejected, UNDO_ON_FAILURE && FAULT != REJECTED_CONFLICT_SKIPS_UNDO);
        skip
    }
    fi
}

/* ---- Calls in doubt, and failed undos ---- */

/* `decisions._follow_call` */
inline decide(c, word, writes_off) {
    calls[c].request = NONE;
    append_about(c);
    apply(c, word);
    if
    :: writes_off ->
        wishes.written_off[PAYMENT_OF(c)] = true;
        apply_to_debt(PAYMENT_OF(c), DebtEvent_WRITE_OFF)
    :: else
    fi;
    review_debt(PAYMENT_OF(c))
}

/* A retry and a write-off also say that the call has not happened. */
inline deny(c) {
    world[c].wrongly_denied = world[c].wrongly_denied + (world[c].landed || IN_FLIGHT(c))
}

inline resolve(c) {
    if
    :: d_step {
        printf("a person says that call %d happened\n", c);
        if
        /* They made the refund by hand, unless they saw that it had been made. */
        :: calls[c].request == undo_failed -> world[c].landed = (world[c].landed -> world[c].landed : 1)
        :: else ->
            world[c].stands_affirmed = !world[c].landed;
            world[c].wrongly_affirmed = world[c].wrongly_affirmed || !world[c].landed
        fi;
        world[c].stands_denied = false;
        decide(c, Event_SAY_HAPPENED, false)
    }
    :: d_step {
        printf("a person has call %d tried again\n", c);
        deny(c);
        world[c].stands_denied = false;
        decide(c, Event_ALLOW_RETRY, false)
    }
    :: d_step {
        calls[c].request == in_doubt ->
        printf("a person says that call %d did not happen\n", c);
        deny(c);
        world[c].stands_denied = !world[c].reported;
        decide(c, Event_SAY_NOT, false)
    }
    :: d_step {
        calls[c].request == undo_failed ->
        printf("a person writes off call %d\n", c);
        deny(c);
        decide(c, Event_SAY_NOT, true)
    }
    fi
}

/* ---- Cancel, rollback, fork and retry ---- */

inline drop_debts_if_faulty(r, undo) {
    for (each : 0 .. 1) {
        if
        :: FAULT == PLAIN_REPAIR_DROPS_DEBT && !undo && OWNS(r, each) && payments[each].debt == Debt_OPEN ->
            payments[each].debt = Debt_NONE
        :: else
        fi
    }
    skip
}

/* `runs.cancel` */
inline cancel(r, undo) {
    printf("a person cancels run %d (undo: %d)\n", r, undo);
    wishes.stopped[r] = true;
    wishes.approved[r] = false;
    want_refunds(r, undo);

    withdraw_approval(r);
    runs[r].status = running;
    runs[r].cancelling = true;
    drop_debts_if_faulty(r, undo);
    if
    :: FAULT == DEBT_OPENED_BY_WORKFLOW -> runs[r].undo_pending = runs[r].undo_pending || undo
    :: else -> owe(r, undo)
    fi;
    skip
}

/* The run's live payment was made in the place of payment `p`. */
#define REPEATED(r, p) (runs[r].live == 1 - (p) && payments[1 - (p)].repeats)

/* `rollback.rollback`, to the start of the step `to`. */
inline roll_back(r, to, undo) {
    printf("a person rolls run %d back (undo: %d) to before ", r, undo); end_line(to);
    for (other : 0 .. 1) {
        workers[other].old_epoch = workers[other].old_epoch || WORKS_AT(other, r)
    }
    subject = runs[r].live;
    if
    :: to == paying -> runs[r].live = NO_PAYMENT; runs[r].kept = NO_PAYMENT
    :: else
    fi;
    wishes.stopped[r] = false;
    wishes.approved[r] = false;
    want_refunds(r, undo && runs[r].live != each && runs[r].kept != each && !REPEATED(r, each));

    if
    :: FAULT == APPROVAL_OUTLIVES_ROLLBACK && runs[r].approval == granted
    :: else -> close_approval(r)
    fi;
    runs[r].status = running;
    runs[r].stage = to;
    runs[r].cancelling = false;
    runs[r].winding_down = NONE;
    runs[r].gave_up = false;
    runs[r].resumed = false;
    ask_about_doubts(r);
    drop_debts_if_faulty(r, undo);
    /* `footing.left_behind` */
    owe(r, undo && !RESTS_ON(r, each) && !REPEATED(r, each) &&
        (FAULT != UNDO_SKIPS_EARLIER_ROLLBACKS || each == subject))
}

/* `rollback.fork`, with real effects. */
inline fork(to) {
    printf("a person forks the run from before "); end_line(to);
    runs[FORK].status = running;
    runs[FORK].stage = to;
    payments[0].in_fork = (made > 0);
    payments[1].in_fork = (made > 1);
    runs[FORK].live = (to == shipping -> runs[PARENT].live : NO_PAYMENT);
    runs[FORK].kept = (to == shipping -> runs[PARENT].kept : NO_PAYMENT)
}

/* `runs.resume` */
inline retry_run(r) {
    printf("a person retries run %d\n", r);
    runs[r].status = running;
    runs[r].resumed = runs[r].gave_up
}

#define MAY_FORK (FORKS && !runs[FORK].status)
#define MAY_RETRY_RUN(r) (runs[r].status == failed && FIRM(r))

inline choose_point(r) {
    if
    :: point = paying
    :: runs[r].stage != paying && FIRM(r) -> point = shipping
    fi
}

inline repair(r) {
    repairs--;
    if
    :: CANCELS ->
        if
        :: with_undo = true
        :: runs[r].status == running || runs[r].status == failed
        fi;
        d_step { cancel(r, with_undo) }
    :: ROLLBACKS ->
        if
        :: with_undo = true
        :: true
        fi;
        choose_point(r);
        d_step { roll_back(r, point, with_undo) }
    :: MAY_FORK ->
        choose_point(r);
        d_step { fork(point) }
    :: d_step { MAY_RETRY_RUN(r) -> retry_run(r) }
    fi;
    with_undo = false;
    point = NONE
}

/* Sets `n` to any run, or any call, that meets a condition. */
#define any_run(condition) if :: condition(0) -> n = 0 :: condition(1) -> n = 1 fi
#define any_call(condition) if :: any_run(condition) :: condition(2) -> n = 2 :: condition(3) -> n = 3 fi

#define AWAITS_APPROVAL(r) (runs[r].approval == asked)
#define HAS_CONFLICT(r) (runs[r].conflicts)
#define HAS_REQUEST(c) (calls[c].request)
#define MAY_REPAIR(r) \
    (repairs && runs[r].status && (CANCELS || ROLLBACKS || MAY_FORK || MAY_RETRY_RUN(r)))

proctype Person() {
    byte n;
    bit with_undo;
    mtype point;
end:
    do
    :: atomic {
        if
        :: any_run(AWAITS_APPROVAL); answer_approval(n)
        :: any_run(HAS_CONFLICT); answer_conflict(n)
        :: any_call(HAS_REQUEST); resolve(n)
        :: any_run(MAY_REPAIR); repair(n)
        fi;
        n = 0;
        after_step()
    }
    od
}
