/* The outside system that takes payments and makes refunds. It knows nothing of the ledger. */

/* With a key, it carries a call out once, however many attempts arrive. */
inline land(c) {
    world[c].landed = (KEYED -> 1 : world[c].landed + 1);
    printf("call %d lands\n", c);
    check_landing(c)
}

/* An attempt arrives. Anything but a plain success counts as a mishap. */
inline receive(c, answer) {
    if
    :: d_step { land(c); answer = ok }
    :: d_step { mishaps -> mishaps--; land(c); answer = error }
    :: d_step { mishaps -> mishaps--; answer = error }
    :: d_step { mishaps -> mishaps--; land(c); world[c].callbacks++; answer = later }
    :: d_step {
        mishaps && !(KEYED && world[c].landed) ->
        mishaps--;
        /* If it takes an attempt with this key after refusing one, the receiver's own word was wrong. */
        world[c].wrongly_denied = world[c].wrongly_denied + (KEYED && ATTEMPTING(0, c) && ATTEMPTING(1, c));
        answer = refused
    }
    fi
}

/* `signals._event` */
inline deliver(c) {
    printf("the callback of call %d arrives\n", c);
    witness(callback_overtakes_attempt, STATE(c) == State_RUNNING);
    witness(callback_after_the_end, runs[MAKER(c)].status != running);
    witness(callback_for_undo, IS_UNDO(c));
    if
    :: FAULT == CALLBACK_NEEDS_LIVE_RUN && !IS_UNDO(c) &&
        (runs[MAKER(c)].status != running || runs[MAKER(c)].live != c)
    :: else -> record_fact(c, ok, false, FAULT != CALLBACK_RAISES_NO_CONFLICT)
    fi;
    check_success_report(c)
}

/* A callback comes at any time, even before its attempt has returned, or never. */
proctype Callbacks() {
    byte n;
end:
    do
    :: atomic {
        if
        :: world[0].callbacks -> n = 0
        :: world[1].callbacks -> n = 1
        :: world[2].callbacks -> n = 2
        :: world[3].callbacks -> n = 3
        fi;
        world[n].callbacks--;
        if
        :: d_step { deliver(n) }
        :: printf("the callback of call %d is lost\n", n)
        fi;
        n = 0;
        after_step()
    }
    od
}
