/* A worker reads the ledger, commits what it decided, and after an intent makes the call and records its
 * result. Anything can happen between any two of these.
 */

#define me workers[w]
#define HERE me.job_position
#define CALL me.job_call
#define FOR_A_RUN (HERE < 2)

/* The conditions of `Site.commit`. An undo belongs to no epoch. */
#define IN_EPOCH (!FOR_A_RUN || (!me.old_epoch && runs[HERE].status == running))
#define HOLDS_POSITION (IN_EPOCH && (!me.moved || FAULT == NO_FENCE))

/* Temporal gives a job to a second worker only if the first seems dead, and that counts as a mishap. */
#define TAKEN(at) (WORKS_AT(1 - w, at) && !workers[1 - w].moved && !workers[1 - w].old_epoch)

/* The second worker starts a job only while the first is busy; see `sort_workers`. */
#define MAY_READ(at) (!me.job && (w == 0 || workers[0].job) && due[at] && (!TAKEN(at) || mishaps))

#define MINDS_REPEATS (me.job == ask || me.job == begin || me.job == keep)

inline read_ledger(at) {
    witness(taken_over, TAKEN(at) && workers[1 - w].job == calling);
    mishaps = mishaps - TAKEN(at);
    me.job = due[at];
    HERE = at;
    CALL = (FOR_A_RUN -> runs[HERE].live : at);
    me.earlier = (FOR_A_RUN && MINDS_REPEATS -> EARLIER(HERE) : NO_PAYMENT);
    printf("a worker reads position %d and decides to ", at); end_line(me.job)
}

#define RETRY_EVENT (KEYED -> Event_RETRY_KEYED : Event_RETRY)

/* The `intent` or `retry` entry, which is the attempt's fencing token. */
inline open_attempt() {
    if
    :: STATE(CALL) == State_NEW -> apply(CALL, Event_BEGIN)
    :: else ->
        apply(CALL, RETRY_EVENT);
        calls[CALL].retried = true;
        if
        :: FOR_A_RUN -> apply_to_debt(CALL, DebtEvent_RENEW)
        :: else
        fi
    fi;
    calls[CALL].callback_overdue = false;
    world[CALL].stands_denied = false;
    workers[1 - w].replaced = workers[1 - w].replaced ||
        (HAS_INTENT(workers[1 - w].job) && workers[1 - w].job_call == CALL);
    append_at(HERE);
    me.moved = false;
    me.earlier = 0;
    me.job = calling;
    printf("  it opens an attempt at call %d\n", CALL)
}

/* `Invocation._judge` */
#define MAY_RETRY (step(STATE(CALL), RETRY_EVENT) != REFUSAL)

/* `repeats.require_no_more` */
#define NO_NEW_REPEAT \
    (EARLIER(HERE) == NO_PAYMENT || EARLIER(HERE) == me.earlier || !RECHECKS(HERE, EARLIER(HERE)))

inline begin_payment() {
    check_start(HERE);
    check_approval(HERE);
    if
    :: CALL == NO_PAYMENT ->
        CALL = made;
        made++;
        payments[CALL].maker = HERE;
        payments[CALL].in_fork = (HERE == FORK);
        payments[CALL].repeats = (me.earlier != NO_PAYMENT && IN_LEDGER(HERE, me.earlier));
        runs[HERE].live = CALL
    /* To retry a failed run is to want its payment after all. */
    :: else -> wishes.refund_wanted[CALL] = false
    fi;
    close_approval(HERE);
    runs[HERE].gave_up = false;
    runs[HERE].resumed = false
}

inline finish_paying() {
    runs[HERE].stage = shipping;
    runs[HERE].gave_up = false;
    runs[HERE].resumed = false;
    close_approval(HERE)
}

/* Jobs that start an attempt. If the transaction is refused, the worker forgets the job. */
inline commit_attempt() {
    if
    :: FOR_A_RUN && HOLDS_POSITION && WAY_IS_CLEAR(HERE) && me.job == begin && NO_NEW_REPEAT &&
        (CALL == NO_PAYMENT -> made < 2 : MAY_RETRY) ->
        begin_payment()
    :: FOR_A_RUN && HOLDS_POSITION && WAY_IS_CLEAR(HERE) && me.job == retry && MAY_RETRY ->
        check_start(HERE)
    /* `paying._require_unchanged` is in the transaction of an undo's first attempt. */
    :: !FOR_A_RUN && HOLDS_POSITION &&
        (me.job == begin -> DUTY(PAYMENT_OF(HERE)) == Duty_UNDO : MAY_RETRY) ->
        check_refund(PAYMENT_OF(HERE))
    :: else -> make_idle(w)
    fi;
    if
    :: me.job -> open_attempt()
    :: else
    fi
}

/* Other jobs that append at the worker's position. */
inline commit_at_position() {
    if
    :: me.job == ask ->
        runs[HERE].approval = asked;
        runs[HERE].repeat_shown = (me.earlier != NO_PAYMENT)
    :: me.job == withdraw -> close_approval(HERE)
    :: me.job == keep -> runs[HERE].kept = me.earlier; finish_paying()
    :: me.job == take_result -> calls[CALL].request = NONE; finish_paying()
    :: me.job == doubt -> apply(CALL, Event_DOUBT); calls[CALL].request = in_doubt
    /* A callback is no entry at the position, so `Invocation._judge` looks for one. */
    :: me.job == give_up && STATE(CALL) != State_HAPPENED -> runs[HERE].gave_up = true
    :: me.job == time_out && STATE(CALL) != State_HAPPENED ->
        apply(CALL, Event_FAIL);
        calls[CALL].callback_overdue = true
    :: else -> me.job = NONE
    fi;
    if
    :: me.job -> append_at(HERE)
    :: else
    fi
}

/* Jobs that only the run's epoch fences. The shipment is one step, and stands for any later effect. */
inline commit_for_run() {
    if
    :: me.job == ship && runs[HERE].stage == shipping && WAY_IS_CLEAR(HERE) ->
        check_start(HERE);
        subject = (runs[HERE].kept != NO_PAYMENT -> runs[HERE].kept : runs[HERE].live);
        check_shipment(subject);
        witness(shipped_on_kept_payment, runs[HERE].kept != NO_PAYMENT);
        witness(fork_shipped_on_parents_payment, !OWNS(HERE, subject));
        runs[HERE].stage = shipped
    :: me.job == complete && (!ENDING(HERE) || runs[HERE].undo_pending) && !OBSTRUCTED(HERE) ->
        end_run(HERE, completed)
    :: me.job == fail || me.job == reject ->
        stop_run(HERE, (me.job == fail -> failed : rejected), UNDO_ON_FAILURE)
    :: me.job == finish && ENDING(HERE) ->
        owe(HERE, runs[HERE].undo_pending);
        end_run(HERE, (runs[HERE].cancelling -> cancelled : runs[HERE].winding_down))
    :: else
    fi
}

#define STARTS_ATTEMPT (me.job == begin || me.job == retry)

inline commit() {
    printf("a worker at position %d tries to commit: ", HERE); end_line(me.job);
    if
    :: STARTS_ATTEMPT -> commit_attempt()
    :: else ->
        if
        :: me.job == review -> review_debt(PAYMENT_OF(HERE))
        :: IS_ABOUT_RUN(me.job) && IN_EPOCH -> commit_for_run()
        :: me.job != review && !IS_ABOUT_RUN(me.job) && HOLDS_POSITION -> commit_at_position()
        :: else
        fi;
        make_idle(w)
    fi
}

/* `Invocation.settle`, by an attempt that still holds its position. */
inline settle() {
    if
    :: me.result == error -> apply(CALL, Event_FAIL)
    :: me.result == later -> apply(CALL, Event_DEFER)
    :: else -> apply_result(CALL, me.result, false)
    fi;
    if
    /* A first attempt's own success is committed without a look at the history. */
    :: contradicted && (me.result != ok || calls[CALL].retried) -> raise_conflict(CALL)
    :: else
    fi;
    if
    :: FOR_A_RUN && me.result == ok -> finish_paying()
    :: FOR_A_RUN && me.result == refused -> runs[HERE].gave_up = true
    :: else
    fi;
    append_at(HERE)
}

/* `Invocation._record`, and `late.record` for an attempt that was superseded. */
inline record_result() {
    printf("a worker records the result of call %d: ", CALL); end_line(me.result);
    if
    :: HOLDS_POSITION && (me.result == ok || STATE(CALL) != State_HAPPENED) -> settle()
    :: else ->
        if
        :: (me.result == ok || me.result == refused) && FAULT != LATE_RESULT_IS_LOST ->
            printf("  it is late\n");
            witness(late_result_after_the_end, runs[MAKER(CALL)].status != running);
            append_about(CALL);
            record_fact(CALL, me.result, me.replaced, true)
        :: else
        fi
    fi;
    if
    :: me.result == ok -> check_success_report(CALL)
    :: me.result == refused && !me.replaced -> check_refusal_report(CALL)
    :: else
    fi;
    make_idle(w)
}

proctype Worker(byte w) {
end:
    do
    :: atomic {
        if
        :: d_step { MAY_READ(0) -> read_ledger(0) }
        :: d_step { MAY_READ(1) -> read_ledger(1) }
        :: d_step { MAY_READ(2) -> read_ledger(2) }
        :: d_step { MAY_READ(3) -> read_ledger(3) }
        :: d_step { me.job && !HAS_INTENT(me.job) -> commit(); skip }
        :: me.job == calling -> receive(CALL, me.result); me.job = returned
        :: d_step { me.job == returned -> record_result() }

        /* A crash before the intent leaves no trace, so only these two are tried. */
        :: d_step {
            mishaps && HAS_INTENT(me.job) ->
            printf("a worker crashes in call %d\n", CALL);
            mishaps--;
            make_idle(w)
        }
        /* The timeout is recorded while the call goes on, so its result will be late. */
        :: d_step {
            mishaps && me.job == calling && HOLDS_POSITION && STATE(CALL) == State_RUNNING ->
            printf("call %d runs out of time\n", CALL);
            mishaps--;
            apply(CALL, Event_FAIL);
            append_at(HERE)
        }
        :: d_step {
            mishaps && me.job == ship ->
            printf("the shipment fails\n");
            mishaps--;
            me.job = fail
        }
        fi;
        after_step()
    }
    od
}
