/* The state: what the database holds, what the workers hold in memory, and what is true outside. */

/* There are two runs, and at most two payments between them. Each payment is two calls: itself and its undo. */
#define PARENT 0
#define FORK 1
#define NO_PAYMENT 2
#define CALLS 4
#define PAY(p) (p)
#define UNDO(p) (2 + (p))
#define IS_UNDO(c) ((c) >= 2)
#define PAYMENT_OF(c) ((c) % 2)

/* A position is where a job appends: a run's step, numbered as the run is, or an undo, numbered as its call. */
#define POSITIONS 4

/* An mtype that holds none of these names is NONE. */
#define NONE 0
mtype = { running, completed, failed, rejected, cancelled };    /* a run's status */
mtype = { paying, shipping, shipped };                          /* how far a run has come */
mtype = { asked, granted, denied };                             /* an approval */
mtype = { in_doubt, undo_failed };                              /* a request about a call */
mtype = { ok, refused, error, later };                          /* what an attempt returns */
mtype = { ask, withdraw, begin, keep, retry, doubt, time_out, take_result, give_up, review,
          ship, complete, fail, reject, finish };               /* a worker's job; see jobs.pml */
mtype = { calling, returned };                                  /* a worker's job after an intent */

/* ---- The database ---- */

/* `CallHistory`: a call's entries, folded. */
typedef Call {
    byte state = State_NEW;
    byte unrefuted;
    byte successes;
    bit doubled;
    bit retried;
    bit callback_overdue;
    mtype request
}

typedef Payment {
    byte debt = Debt_NONE;
    bit maker;                  /* the run that made it */
    bit in_fork;                /* the fork's ledger has its intent: it made it, or inherited it */
    bit repeats                 /* it was made as a repeat of the other payment, which was rolled back */
}

typedef Run {
    mtype status;               /* NONE until the run exists */
    mtype stage = paying;
    mtype winding_down;         /* the status that it will end with, after its undos */
    mtype approval;
    byte live = NO_PAYMENT;     /* the payment whose intent is not rolled back */
    byte kept = NO_PAYMENT;     /* a rolled-back payment, or a relative's, that it took as made */
    byte conflicts;             /* how many are open */
    bit repeat_shown;           /* the request for approval showed an earlier payment */
    bit cancelling;
    bit gave_up;                /* the step's last entry is a final error... */
    bit resumed;                /* ...and `perdure retry` came after it */
    bit undo_pending            /* used only by the fault DEBT_OPENED_BY_WORKFLOW */
}

Call calls[CALLS];
Payment payments[2];
Run runs[2];
byte made;                      /* how many payments have an intent */

#define STATE(c) calls[c].state
#define STATUS(c) status_of(STATE(c))
#define DUTY(p) duty(payments[p].debt, STATE(PAY(p)), STATE(UNDO(p)))
#define FOOTING(p) footing(payments[p].debt, STATE(UNDO(p)))
#define STANDS(p) (STATUS(PAY(p)) != Status_NOT_HAPPENED && STATUS(UNDO(p)) != Status_HAPPENED)
#define MAKER(c) payments[PAYMENT_OF(c)].maker
#define OWNS(r, p) ((p) < made && payments[p].maker == (r))
#define IN_LEDGER(r, p) ((r) == FORK -> payments[p].in_fork : OWNS(r, p))
#define ENDING(r) (runs[r].cancelling || runs[r].winding_down)

/* ---- The workers ---- */

typedef Slot {
    mtype job;                  /* NONE if the worker is idle */
    byte job_position;
    byte earlier;               /* the standing payment that it saw when it read the ledger */
    byte job_call;
    mtype result;
    /* The three ways to be superseded. They stand for comparisons of entry numbers and epochs. */
    bit moved;                  /* someone else has appended at its position */
    bit old_epoch;              /* its run was rolled back */
    bit replaced                /* its call has a later attempt */
}

Slot workers[2];
mtype due[POSITIONS];           /* the job that the ledger calls for at each position */

#define WORKS_AT(w, at) (workers[w].job && workers[w].job_position == (at))

/* ---- The world. No decision of a worker or of the store depends on this. ---- */

typedef Truth {
    byte landed;                /* how often the receiver really carried the call out */
    byte callbacks;             /* on their way */
    byte reported;              /* reports of success that reached Perdure */
    byte wrongly_denied;        /* how often it was said not to have happened, when it had or still could */
    bit wrongly_affirmed;       /* it was said to have happened when it had not... */
    bit stands_affirmed;        /* ...and no refusal has come in since */
    bit stands_denied;          /* the last word on it is that it did not happen */
    bit told                    /* a conflict about it was put to a person */
}

/* What people have asked for and allowed. */
typedef Wishes {
    bit refund_wanted[2];       /* by payment */
    bit written_off[2];
    bit approved[2];            /* by run: an approval that is neither used nor overtaken by a repair */
    bit stopped[2];             /* by run: it was cancelled, and not rolled back since */
    bit repeat_allowed
}

Truth world[CALLS];
Wishes wishes;

/* What is left of the bound. */
byte mishaps, repairs;

#define ATTEMPTING(w, c) (workers[w].job == calling && workers[w].job_call == (c))
#define IN_FLIGHT(c) (ATTEMPTING(0, c) || ATTEMPTING(1, c))

/* Scratch values. None is read outside the d_step that set it, so they are no part of the state. */
hidden byte each, other, event, following, contradicted, subject, found, repeated, swapped;
