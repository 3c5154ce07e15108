/* What must hold. These compare the world and people's wishes with what Perdure does, and use no table. */

#define HELD(p) (world[PAY(p)].landed > world[UNDO(p)].landed)
#define MISLED(c) (world[c].wrongly_denied || world[c].wrongly_affirmed)
#define MISLED_ABOUT(p) (MISLED(PAY(p)) || MISLED(UNDO(p)))

/* The receiver has just carried out call `c`. */
inline check_landing(c) {
    check(no_effect_twice, world[c].landed <= 1 + world[c].wrongly_denied);
    check(no_effect_twice,
        !(HELD(0) && HELD(1)) || wishes.repeat_allowed || MISLED_ABOUT(0) || MISLED_ABOUT(1));
    witness(paid_twice_on_a_wrong_word, !IS_UNDO(c) && world[c].landed == 2);
    witness(repeated_with_consent, HELD(0) && HELD(1) && wishes.repeat_allowed)
}

/* Run `r` starts an attempt at a payment, or ships. */
inline check_start(r) {
    check(no_unapproved_effect, !wishes.stopped[r]);
    check(no_effect_during_conflict, runs[r].conflicts == 0)
}

/* Run `r` starts a payment afresh, and not as a further attempt under an earlier approval. */
inline check_approval(r) {
    check(no_unapproved_effect, !GATED || wishes.approved[r]);
    wishes.approved[r] = false
}

inline check_refund(p) {
    check(no_unapproved_effect, wishes.refund_wanted[p])
}

/* A run ships on the strength of payment `p`. */
inline check_shipment(p) {
    check(no_shipment_after_refund, HELD(p) || MISLED_ABOUT(p));
    check(no_shipment_after_refund, !wishes.refund_wanted[p] || wishes.written_off[p] || MISLED(PAY(p)));
    witness(shipped_after_write_off, wishes.written_off[p])
}

/* A report that call `c` succeeded has reached Perdure, which has now done what it does with it. */
inline check_success_report(c) {
    world[c].reported++;
    check(contradiction_is_told, world[c].told || !world[c].stands_denied);
    check(contradiction_is_told, world[c].told || KEYED || world[c].reported < 2);
    world[c].stands_denied = false
}

/* The same for a report that its latest attempt was refused. */
inline check_refusal_report(c) {
    check(contradiction_is_told, world[c].told || !world[c].stands_affirmed || world[c].landed);
    world[c].stands_affirmed = false
}

/* A refund may be missing only by a person's choice, or by a wrong word that no fact has corrected. */
#define REFUND_SETTLED(p) \
    (!wishes.refund_wanted[p] || !world[PAY(p)].landed || world[UNDO(p)].landed || wishes.written_off[p] || \
    (world[PAY(p)].wrongly_denied && !world[PAY(p)].reported) || world[UNDO(p)].stands_affirmed)

/* A run that needs a third payment has left the bound. */
#define OUT_OF_PAYMENTS(r) (made == 2 && runs[r].stage == paying && runs[r].live == NO_PAYMENT && !ENDING(r))

#define NOTHING_AT(n) (!due[n] && !calls[n].request && !world[n].callbacks)
#define INBOX_EMPTY(r) (runs[r].approval != asked && !runs[r].conflicts)
#define AT_REST \
    (!workers[0].job && !workers[1].job && INBOX_EMPTY(PARENT) && INBOX_EMPTY(FORK) && \
    NOTHING_AT(0) && NOTHING_AT(1) && NOTHING_AT(2) && NOTHING_AT(3))

/* No worker has a job, no callback is coming and nobody is asked anything, so this is how things stay. */
inline check_rest() {
    for (each : 0 .. 1) {
        check(no_lost_debt, REFUND_SETTLED(each));
        check(no_stuck_run, runs[each].status != running || OUT_OF_PAYMENTS(each));
        check(no_stuck_run, payments[each].debt != Debt_OPEN);
        check(no_stuck_run, STATUS(PAY(each)) != Status_IN_DOUBT && STATUS(UNDO(each)) != Status_IN_DOUBT)
    }
    witness(completed, runs[PARENT].status == completed);
    witness(refunded_after_cancel, runs[PARENT].status == cancelled && world[UNDO(0)].landed);
    witness(refunded_at_second_try, calls[UNDO(0)].retried && world[UNDO(0)].landed);
    witness(fork_stopped_by_refund,
        runs[FORK].status == failed && runs[FORK].live == 0 && world[UNDO(0)].landed)
}
