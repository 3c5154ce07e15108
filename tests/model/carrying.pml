/* Results that ride with the next commit, as in `activities/core/carrying.py`. docs/model.md describes it.
 *
 * This is a model of its own. In model.pml, a result is always committed by itself.
 */

#include "settings.h"
#include "checking.pml"

#define NONE 0
mtype = { intent, result, late, note };         /* an entry's kind */
mtype = { deciding, calling, returned };        /* what a worker is doing */

/* An agent's calls, in order: to the model, to a tool, and to the model again. */
#define CALLS 3
#define TOOL 1

/* ---- The database ---- */

typedef Entry {
    mtype kind;
    byte at;                    /* the call, or CALLS for a note */
    byte says                   /* a result names its attempt's intent; an intent, the result that it follows from */
}
Entry ledger[16];
byte head;
byte last[CALLS];               /* the last entry at each position: the fencing token */
byte settled[CALLS];            /* the entry with each call's result */
bit cancelling;

inline add(new_kind, new_at, new_says) {
    head++;
    ledger[head].kind = new_kind;
    ledger[head].at = new_at;
    ledger[head].says = new_says;
    if
    :: new_kind == intent -> last[new_at] = head
    :: new_kind == result -> last[new_at] = head; settled[new_at] = head
    :: else
    fi
}

/* ---- The workers ---- */

typedef Slot {
    mtype job;
    byte call;
    byte token;                 /* the last entry that it knows of at its call's position */
    byte follows;               /* the entry that it takes to be the previous call's result */
    byte follows_attempt;       /* the attempt that gave that result */
    bit holds                   /* that result is not committed, and `follows` is a guess */
}
Slot workers[2];
byte mishaps, repairs;

#define me workers[w]

inline forget() {
    me.job = NONE; me.call = 0; me.token = 0; me.follows = 0; me.follows_attempt = 0; me.holds = false
}

inline read_ledger() {
    me.call = (!settled[0] -> 0 : (!settled[1] -> 1 : 2));
    me.token = last[me.call];
    me.follows = (me.call -> settled[me.call - 1] : 0);
    me.follows_attempt = ledger[me.follows].says;
    me.job = deciding;
    printf("a worker reads the ledger, and goes on at call %d\n", me.call)
}

/* `Carrier._commit_alone`, and the usual way of recording a result. */
inline record(position, attempt) {
    if
    :: last[position] == attempt -> add(result, position, attempt)
    :: last[position] != attempt && position == TOOL -> add(late, position, attempt)
    :: else
    fi
}

inline check_kept(position, attempt) {
    if
    :: position == TOOL -> check(no_result_dropped, ledger[head].says == attempt && ledger[head].kind != intent)
    :: else
    fi
}

inline open_attempt() {
    check(intent_follows_the_record, !me.call ||
        (me.follows == settled[me.call - 1] && ledger[me.follows].says == me.follows_attempt));
    add(intent, me.call, me.follows);
    me.token = head;
    me.follows = 0;
    me.follows_attempt = 0;
    me.job = calling;
    printf("a worker commits the intent of call %d, as entry %d\n", me.call, head)
}

/* `Carrier._carry` */
#define HEAD_IS_AS_GUESSED \
    (head == me.follows - 1 || FAULT == CARRY_CHECKS_ONLY_ITS_POSITION && last[me.call - 1] == me.follows_attempt)

inline commit() {
    if
    :: me.holds && !cancelling && HEAD_IS_AS_GUESSED ->
        witness(result_rode_with_an_intent, true);
        add(result, me.call - 1, me.follows_attempt);
        me.holds = false;
        open_attempt()
    :: me.holds && (cancelling || !HEAD_IS_AS_GUESSED) ->
        printf("a worker's commit is refused, with the result that it carries\n");
        if
        :: FAULT == REFUSED_CARRY_DROPS_THE_RESULT -> check_kept(me.call - 1, me.follows_attempt); forget()
        :: else -> me.job = returned; me.call--; me.token = me.follows_attempt
        fi
    :: !me.holds && !cancelling && last[me.call] == me.token -> open_attempt()
    :: else -> forget()
    fi
}

proctype Worker(byte w) {
end:
    do
    /* Temporal gives the work to a second worker only if the first seems dead. */
    :: d_step {
        !me.job && !settled[CALLS - 1] && !cancelling && (!workers[1 - w].job || mishaps) ->
        mishaps = mishaps - (workers[1 - w].job != NONE);
        read_ledger()
    }
    :: d_step { me.job == deciding -> commit(); skip }
    /* The time is up, or the database is needed for something else. */
    :: d_step {
        me.job == deciding && me.holds ->
        printf("a worker commits the result that it holds by itself\n");
        record(me.call - 1, me.follows_attempt);
        check_kept(me.call - 1, me.follows_attempt);
        me.holds = false;
        witness(held_result_got_another_number, settled[me.call - 1] == head && head != me.follows);
        if
        :: ledger[me.follows].kind == result && ledger[me.follows].says == me.follows_attempt
        :: else ->
            if
            :: FAULT != WRONG_GUESS_GOES_ON -> forget()
            :: else
            fi
        fi;
        skip
    }
    /* `Carrier.hold` */
    :: d_step {
        me.job == calling && me.call < CALLS - 1 ->
        printf("a worker holds the result of call %d\n", me.call);
        me.follows_attempt = me.token;
        me.follows = me.token + 1;
        me.token = 0;
        me.call++;
        me.holds = true;
        me.job = deciding
    }
    :: d_step {
        me.job == calling || me.job == returned ->
        printf("a worker records the result of call %d\n", me.call);
        record(me.call, me.token);
        check_kept(me.call, me.token);
        forget()
    }
    :: d_step { me.job && mishaps -> printf("a worker crashes\n"); mishaps--; forget() }
    od
}

/* A note stands for any entry that someone else writes: a constraint, an event, or another branch's call. */
proctype Others() {
end:
    do
    :: d_step { repairs -> repairs--; add(note, CALLS, 0); printf("someone else writes entry %d\n", head) }
    :: d_step { repairs && !cancelling -> repairs--; add(note, CALLS, 0); cancelling = true; printf("a person cancels\n") }
    od
}

init {
    atomic {
        read_settings();
        mishaps = MISHAPS;
        repairs = REPAIRS;
        run Worker(0);
        run Worker(1);
        run Others()
    }
}
