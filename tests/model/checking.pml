/* What the models use to state a property, and to write the trace. */

/* The property's name is a variable, so that Spin's report of a failed assertion names it. */
#define check(property, holds) property = !CHECKS_##property || (holds); assert(property)

/* Prints a name the first time that the search comes here, which shows that the model is not vacuous. */
#define witness(name, seen) \
    if \
    :: (seen) -> c_code { static int printed; if (!printed) { printed = 1; puts("reached: " #name); } } \
    :: else \
    fi

/* Ends a line of the trace with the name of an mtype. */
#define end_line(name) printm(name); printf("\n")
