"""`make model`: searches every bound, then puts each fault back, and prints what Spin found."""

import argparse
import sys
from tempfile import TemporaryDirectory

from tests.model.checker import Checker
from tests.model.searches import FAULTS, FOR_LIVELOCK, FULL, SMALL

_ROW = "{:<66} {:>11} {:>8}  {}"


def _print_row(name, verdict, words):
    print(_ROW.format(name, f"{verdict.states:,}", f"{verdict.seconds:.1f}", words), flush=True)


def check_bound(checker, bound, name=None):
    """True if the search was complete and found nothing."""
    verdict = checker.search(bound)
    if verdict.violated:
        _print_row(name or str(bound), verdict, f"VIOLATES {verdict.violated}\n{verdict.trace}")
    else:
        _print_row(name or str(bound), verdict, "holds" if verdict.complete else "INCOMPLETE")
    return verdict.holds


def check_fault(checker, fault, *, trace=False):
    """True if the expected property catches the fault."""
    verdict = checker.put_back(fault)
    caught = verdict.violated == fault.caught_by
    words = f"caught by {fault.caught_by}" if caught else f"NOT CAUGHT by {fault.caught_by}"
    _print_row(fault.name, verdict, words)
    if trace:
        print(verdict.trace)
    return caught


def main():
    faults = {fault.name: fault for fault in FAULTS}
    parser = argparse.ArgumentParser(prog="python -m tests.model", description=__doc__)
    parser.add_argument("--small", action="store_true", help="leave out the bounds that take long")
    parser.add_argument(
        "--fault", choices=faults, metavar="NAME", help="put one fault back, and print its trace"
    )
    options = parser.parse_args()
    with TemporaryDirectory() as for_safety, TemporaryDirectory() as for_cycles:
        checker = Checker(for_safety, optimise=not options.fault)
        print(_ROW.format("Bound, or fault put back", "States", "Seconds", "Verdict"))
        if options.fault:
            return int(not check_fault(checker, faults[options.fault], trace=True))
        passed = [check_bound(checker, bound) for bound in (SMALL if options.small else SMALL + FULL)]
        cycles = Checker(for_cycles, cycles=True, optimise=False)
        passed.append(check_bound(cycles, FOR_LIVELOCK, f"no livelock: {FOR_LIVELOCK}"))
        passed += [check_fault(checker, fault) for fault in FAULTS]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
