/* What follows every step of every process. It makes equivalent states equal, which keeps the search small. */

inline make_idle(n) {
    workers[n].job = NONE;
    workers[n].job_position = 0;
    workers[n].job_call = 0;
    workers[n].earlier = 0;
    workers[n].result = NONE;
    workers[n].moved = false;
    workers[n].old_epoch = false;
    workers[n].replaced = false
}

#define IS_ABOUT_RUN(job) (job == ship || job == complete || job == fail || job == reject || job == finish)
#define HAS_INTENT(job) (job == calling || job == returned)

/* The database will refuse this worker's commit whenever it comes, so it may as well come now. */
#define DOOMED(n) \
    (!HAS_INTENT(workers[n].job) && (workers[n].old_epoch || \
    (workers[n].moved && FAULT != NO_FENCE && !IS_ABOUT_RUN(workers[n].job) && workers[n].job != review)))

#define RANK(n) (workers[n].job * POSITIONS + workers[n].job_position)
#define swap(field) swapped = workers[0].field; workers[0].field = workers[1].field; workers[1].field = swapped

/* The workers are alike, so it does not matter which of them holds which job. */
inline sort_workers() {
    if
    :: RANK(0) < RANK(1) ->
        swap(job); swap(job_position); swap(job_call); swap(earlier);
        swap(result); swap(moved); swap(old_epoch); swap(replaced)
    :: else
    fi
}

inline after_step() {
    d_step {
        for (each : 0 .. 1) {
            if
            :: DOOMED(each) -> make_idle(each)
            :: else
            fi;
            find_run_job(each);
            find_undo_job(each)
        }
        sort_workers();
        if
        :: AT_REST -> check_rest()
        :: else
        fi;
        skip
    }
}
