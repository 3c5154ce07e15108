/* What a worker decides to do when it reads the ledger. worker.pml commits it later, if it still can. */

/* A relative's payment that is about to be tried again counts as standing. */
#define WILL_STAND(r, p) \
    (!OWNS(r, p) && STATE(PAY(p)) == State_RETRY_ALLOWED && FAULT != RELATIVES_RETRY_IS_OVERLOOKED)

/* A run that is retried looks at its relatives, although its attempt is a `retry` and no new intent. */
#define IGNORES_FORK(r) \
    (FAULT == RETRIED_RUN_IGNORES_FORKS && r == PARENT && runs[r].resumed && !GATED && !runs[r].approval)

/* `repeats.find`. With two payments, a call can repeat only the one that is not the run's live one. */
#define WOULD_REPEAT(r, p) \
    ((p) < made && runs[r].live != (p) && (STANDS(p) || WILL_STAND(r, p)) && \
    !IGNORES_FORK(r) && FAULT != REPEAT_NEEDS_NO_CONSENT)
#define EARLIER(r) (WOULD_REPEAT(r, 0) -> 0 : (WOULD_REPEAT(r, 1) -> 1 : NO_PAYMENT))

/* A relative's payment can come to stand at any time, so it is looked for again before the intent. */
#define RECHECKS(r, p) (!OWNS(r, p) && !(IN_LEDGER(r, p) && FAULT == INHERITED_REPEAT_IS_NOT_RECHECKED))

/* `recovery.recover`, for a call that is not known to have ended. An `idempotent` one has one retry. */
inline recover(c) {
    if
    :: STATE(c) == State_RETRY_ALLOWED -> found = retry
    :: STATE(c) == State_DEFERRED -> found = time_out
    :: STATE(c) == State_IN_DOUBT && calls[c].request -> found = NONE
    :: else -> found = (KEYED && !calls[c].retried && !calls[c].callback_overdue -> retry : doubt)
    fi
}

/* `guarding.guard`: replaces the job that was found, if a conflict or an undo holds the run. */
inline guard(r, heeds_conflicts) {
    if
    :: heeds_conflicts && runs[r].conflicts ->
        found = (runs[r].approval == asked || runs[r].approval == granted -> withdraw : NONE)
    :: else ->
        witness(waits_for_undo, RESTS_ON_ANY(r, Footing_OWED));
        found = (RESTS_ON_ANY(r, Footing_UNDONE) -> fail : (OBSTRUCTED(r) -> NONE : found))
    fi
}

/* `clearance.begin` */
inline clear(r) {
    repeated = EARLIER(r);
    if
    :: runs[r].approval == NONE -> found = (GATED || repeated != NO_PAYMENT -> ask : begin)
    :: runs[r].approval == denied ->
        found = (repeated != NO_PAYMENT && STATUS(PAY(repeated)) == Status_HAPPENED -> keep : reject)
    :: else ->
        if
        /* `gate.seek`: a payment was made that the request does not show. */
        :: repeated != NO_PAYMENT && !runs[r].repeat_shown && RECHECKS(r, repeated) -> found = withdraw
        /* `_consent_is_moot` */
        :: runs[r].approval == asked && !GATED && repeated == NO_PAYMENT -> found = withdraw
        :: else -> found = (runs[r].approval == granted -> begin : NONE)
        fi
    fi;
    guard(r, true)
}

/* `function._advance`, for the step that pays. */
inline advance(r) {
    subject = runs[r].live;
    if
    :: OUT_OF_PAYMENTS(r) -> found = NONE
    :: subject != NO_PAYMENT && (!runs[r].gave_up || STATE(subject) == State_HAPPENED) ->
        if
        :: STATUS(subject) == Status_HAPPENED -> found = take_result
        :: STATE(subject) == State_REFUSED || STATE(subject) == State_SAID_NOT -> found = give_up
        :: else -> recover(subject)
        fi;
        if
        :: found == retry -> guard(r, true)
        :: else
        fi
    :: else ->
        if
        :: runs[r].gave_up && !runs[r].resumed -> found = fail
        :: else -> clear(r)
        fi
    fi
}

/* `undo.wait_for_undos`: a failed undo, or an effect in doubt, does not keep a run from ending. */
#define HOLDS_UP(r, p) \
    (OWNS(r, p) && payments[p].debt == Debt_OPEN && DUTY(p) != Duty_AWAIT_EFFECT && DUTY(p) != Duty_ASK)

inline find_run_job(r) {
    if
    :: runs[r].status != running -> found = NONE
    :: runs[r].status == running && ENDING(r) -> found = (HOLDS_UP(r, 0) || HOLDS_UP(r, 1) -> NONE : finish)
    :: else ->
        if
        :: runs[r].stage == paying -> advance(r)
        :: runs[r].stage == shipping -> found = ship; guard(r, true)
        :: runs[r].stage == shipped -> found = complete; guard(r, false)
        fi
    fi;
    due[r] = found
}

/* `paying._advance`. It sees only open debts, and takes a run's newest first. */
inline find_undo_job(p) {
    if
    :: payments[p].debt != Debt_OPEN || (p == 0 && OWNS(MAKER(0), 1) && DUTY(1) == Duty_UNDO) -> found = NONE
    :: else ->
        if
        :: DUTY(p) == Duty_UNDO && STATE(UNDO(p)) == State_NEW -> found = begin
        :: DUTY(p) == Duty_UNDO && STATE(UNDO(p)) != State_NEW -> recover(UNDO(p))
        :: DUTY(p) == Duty_PAY || DUTY(p) == Duty_DROP -> found = review
        :: DUTY(p) == Duty_ASK && !calls[UNDO(p)].request && FAULT != FAILED_UNDO_IS_FINAL -> found = review
        :: else -> found = NONE
        fi
    fi;
    due[UNDO(p)] = found
}
