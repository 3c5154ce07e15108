/* One payment that needs a quorum, and that can be edited, escalated and rolled back. docs/model.md describes it.
 *
 * This is a model of its own. In model.pml, all of this is one step: "a person approves".
 */

#include "settings.h"
#include "checking.pml"

#define NONE 0
mtype = { opened, approved, rejected, used, expired, withdrawn };   /* a request's status */
mtype = { approve, edit, reject };                                  /* a signal */
mtype = { ask, pay, expire, escalate };                             /* a worker's job */

/* Three people have the request's role, and one of them started the run. The fourth has the escalation's. */
#define STARTER 0
#define BOSS 3
#define ONLY(person) (1 << (person))
#define COUNT(people) (((people) & 1) + ((people) >> 1 & 1) + ((people) >> 2 & 1) + ((people) >> 3 & 1))

/* ---- The database ---- */

typedef Request {
    mtype status;
    byte amount;
    byte voters;                /* the table `votes`, as a set of people */
    byte votes;                 /* the number of its rows */
    bit escalated
}

#define REQUESTS 4
Request requests[REQUESTS];
byte latest;                    /* the request at the call's position */
bit is_asked;                   /* false before the first request, and after a rollback */
bit past_deadline, parked;

#define IS_OPEN(q) (requests[q].status == opened && !past_deadline)

/* ---- Temporal, and the workers ---- */

/* A signal stays until a worker has told Temporal that it was handled, so a crash has it handled again. */
typedef Signal {
    mtype says;
    byte sender;
    byte names;                 /* the request */
    byte amount;                /* what the sender saw, or edited it to */
    byte counted;               /* the votes that there were when it was sent; used only by a fault */
    bit recorded                /* the ledger has an entry with this signal's id */
}
Signal signals[2];

typedef Slot {
    mtype job;
    byte about;
    bit moved                   /* someone else has appended at the position */
}
Slot workers[2];

/* ---- The world. No decision depends on this. ---- */

byte agreed[3];                 /* for each amount, who has approved it in time, since the last rollback */
byte payments;
byte amounts, mishaps, repairs, answers;

hidden byte target, person, each;

inline append() {
    workers[0].moved = (workers[0].job != NONE);
    workers[1].moved = (workers[1].job != NONE)
}

/* `voting._vote_or_decision`, and the trigger `enforce_policy`. */
inline count_vote(s) {
    requests[target].voters = requests[target].voters | ONLY(person);
    requests[target].votes++;
    agreed[signals[s].amount] = agreed[signals[s].amount] | ONLY(person);
    if
    :: (FAULT == VOTES_ARE_COUNTED_UNLOCKED -> signals[s].counted + 1 : requests[target].votes) >= QUORUM ->
        witness(quorum_with_escalated_role, requests[target].voters & ONLY(BOSS));
        requests[target].status = approved;
        parked = false
    :: else -> parked = (FAULT != EVERY_VOTE_WAKES)
    fi
}

/* `voting._edit` */
inline replace_request(s) {
    if
    :: FAULT != EDIT_KEEPS_THE_ID ->
        requests[target].status = withdrawn;
        latest++;
        requests[latest].escalated = requests[target].escalated
    :: else
    fi;
    requests[latest].voters = (FAULT == VOTES_SURVIVE_AN_EDIT -> requests[target].voters & ~ONLY(person) : 0);
    requests[latest].votes = COUNT(requests[latest].voters);
    requests[latest].status = opened;
    requests[latest].amount = signals[s].amount;
    signals[s].counted = 0;
    target = latest
}

#define MAY_APPROVE (person != STARTER || FAULT == STARTER_MAY_VOTE)
#define HAS_VOTED (requests[target].voters & ONLY(person) && FAULT != A_PERSON_VOTES_TWICE)

/* `decisions.record` */
inline record(s) {
    target = signals[s].names;
    person = signals[s].sender;
    printf("a worker records the signal of person %d about request %d: ", person, target); end_line(signals[s].says);
    witness(vote_lost_to_an_edit, signals[s].says == approve && requests[target].status == withdrawn && is_asked);
    if
    :: !signals[s].recorded && IS_OPEN(target) ->
        if
        :: signals[s].says == reject -> requests[target].status = rejected; signals[s].recorded = true
        :: signals[s].says == approve && MAY_APPROVE && !HAS_VOTED -> count_vote(s); signals[s].recorded = true
        :: signals[s].says == edit && MAY_APPROVE -> replace_request(s); count_vote(s); signals[s].recorded = true
        :: else
        fi;
        if
        :: signals[s].recorded -> append()
        :: else
        fi
    :: else
    fi;
    check(parked_until_the_last_vote, parked || requests[latest].status != opened || !is_asked)
}

inline forget(s) {
    signals[s].says = NONE;
    signals[s].sender = 0;
    signals[s].names = 0;
    signals[s].amount = 0;
    signals[s].counted = 0;
    signals[s].recorded = false
}

/* `asking.latest` and `gate.seek` */
#define IS_DUE(what) \
    ((what == ask && !is_asked) || (is_asked && \
    ((what == pay && requests[latest].status == approved) || \
    (what == expire && requests[latest].status == opened && past_deadline) || \
    (what == escalate && IS_OPEN(latest) && !requests[latest].escalated))))

inline commit(w) {
    target = workers[w].about;
    printf("a worker tries to commit: "); end_line(workers[w].job);
    if
    :: workers[w].moved && FAULT != APPROVAL_IS_USED_UNFENCED
    :: else ->
        if
        :: workers[w].job == ask && !is_asked ->
            latest = latest + (requests[latest].status != NONE);
            requests[latest].status = opened;
            is_asked = true;
            past_deadline = false;
            parked = true
        :: workers[w].job == pay ->
            requests[target].status = used;
            payments++;
            check(no_effect_twice, payments == 1);
            check(full_quorum_for_its_arguments, COUNT(agreed[requests[target].amount] & ~ONLY(STARTER)) >= QUORUM);
            witness(paid_an_edited_amount, requests[target].amount > 0)
        :: workers[w].job == expire -> requests[target].status = expired
        :: workers[w].job == escalate && (IS_OPEN(target) || FAULT == ESCALATION_IGNORES_THE_DEADLINE) ->
            check(nothing_after_the_deadline, !past_deadline);
            requests[target].escalated = true
        :: else -> witness(escalation_lost_to_expiry, workers[w].job == escalate && past_deadline)
        fi;
        append()
    fi;
    workers[w].job = NONE;
    workers[w].about = 0;
    workers[w].moved = false
}

#define MAY_READ(what) (!workers[w].job && IS_DUE(what) && (!workers[1 - w].job || mishaps))
#define read(what) mishaps = mishaps - (workers[1 - w].job != NONE); workers[w].job = what; workers[w].about = latest

proctype Worker(byte w) {
end:
    do
    :: d_step { MAY_READ(ask) -> read(ask) }
    :: d_step { MAY_READ(pay) -> read(pay) }
    :: d_step { MAY_READ(expire) -> read(expire) }
    :: d_step { MAY_READ(escalate) -> read(escalate) }
    :: d_step { workers[w].job -> commit(w) }
    :: d_step { signals[w].says -> record(w); forget(w) }
    :: d_step { signals[w].says && mishaps -> record(w); mishaps--; printf("  and crashes\n") }
    od
}

/* The sender checks roles. All else that it checks may have changed by the time that a worker looks. */
inline send(who, what) {
    each = (signals[0].says != NONE);
    answers--;
    amounts = amounts + (what == edit);
    signals[each].says = what;
    signals[each].sender = who;
    signals[each].names = latest;
    signals[each].amount = (what == edit -> amounts : requests[latest].amount);
    signals[each].counted = (FAULT == VOTES_ARE_COUNTED_UNLOCKED -> requests[latest].votes : 0);
    printf("person %d sees request %d, and sends ", who, latest); end_line(signals[each].says)
}

#define MAY_SEND(who) \
    (answers && is_asked && IS_OPEN(latest) && !(signals[0].says && signals[1].says) && \
    (who != BOSS || requests[latest].escalated))

proctype Person(byte who) {
end:
    do
    :: d_step { MAY_SEND(who) -> send(who, approve) }
    :: d_step { MAY_SEND(who) && amounts < 2 -> send(who, edit) }
    :: d_step { MAY_SEND(who) && who == 1 -> send(who, reject) }
    od
}

proctype Circumstances() {
end:
    do
    :: d_step { is_asked && !past_deadline -> printf("the deadline passes\n"); past_deadline = true }
    :: d_step {
        repairs && is_asked && !payments ->
        printf("a person rolls the run back\n");
        repairs--;
        requests[latest].status = withdrawn;
        is_asked = false;
        agreed[0] = 0; agreed[1] = 0; agreed[2] = 0;
        append()
    }
    /* Once every signal is handled, a request with enough votes is no longer open. */
    :: d_step {
        !signals[0].says && !signals[1].says && requests[latest].status == opened &&
            COUNT(requests[latest].voters) >= QUORUM ->
        check(no_stuck_run, false);
        requests[latest].status = withdrawn
    }
    od
}

init {
    atomic {
        read_settings();
        mishaps = MISHAPS;
        repairs = REPAIRS;
        answers = QUORUM + 2;
        run Worker(0); run Worker(1);
        run Person(STARTER); run Person(1); run Person(2); run Person(BOSS);
        run Circumstances()
    }
}
