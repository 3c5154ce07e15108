/* A pipeline that pays and then ships, with a refund as the payment's undo. docs/model.md describes it.
 *
 * Each d_step is one database transaction, one read of the ledger, or one event outside.
 * Spin tries them in every order. Read the files in the order in which they are included.
 */

#include "settings.h"       /* generated: reads the bound, the fault to put back and the properties to check */
#include "tables.h"         /* generated: the product's state machines */
#include "checking.pml"
#include "state.pml"
#include "properties.pml"
#include "store.pml"
#include "jobs.pml"
#include "stepping.pml"
#include "receiver.pml"
#include "worker.pml"
#include "person.pml"

init {
    atomic {
        read_settings();
        mishaps = MISHAPS;
        repairs = REPAIRS;
        runs[PARENT].status = running;
        due[PARENT] = (GATED -> ask : begin);
        run Worker(0);
        run Worker(1);
        run Callbacks();
        run Person()
    }
}
