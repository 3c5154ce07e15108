"""Builds Spin's verifier in a directory, runs it for a bound, and reads its report."""

import os
import re
import shutil
import subprocess
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from tests.model import tables
from tests.model.searches import FAULTS, PROPERTIES, SMALL, Bound

_MEMORY_MEGABYTES = 6000
_DEPTH = 10_000
_INCOMPLETE = ("max search depth too small", "Search not completed", "MEMLIM", "out of memory")


@dataclass(frozen=True)
class Verdict:
    # The property that failed, or Spin's own words for any other error.
    violated: str | None
    # Whether every state within the bound was explored.
    complete: bool
    states: int
    seconds: float
    # The names of the `witness` lines that the search came to.
    reached: frozenset[str]
    # The steps that lead to the violation.
    trace: str

    @property
    def holds(self):
        return self.complete and not self.violated


def _settings(bound, fault, properties):
    values = {name.upper(): value for name, value in asdict(bound).items()}
    values["FAULT"] = FAULTS.index(fault) + 1 if fault else 0
    values |= {f"CHECKS_{name}": name in properties for name in PROPERTIES}
    return {name: str(int(value)) for name, value in values.items()}


def _settings_header():
    """The settings come from the environment, so that one build serves every search."""
    names = _settings(Bound(0, 0), None, ())
    reads = " ".join(f'{name} = atoi(getenv("{name}"));' for name in names)
    lines = [f"#define {fault.name} {number}" for number, fault in enumerate(FAULTS, 1)]
    lines += [f"hidden byte {name};" for name in (*names, *PROPERTIES)]
    return "\n".join([*lines, f"#define read_settings() c_code {{ {reads} }}", ""])


class Checker:
    """A verifier for the tables as they are now. With `cycles` it also looks for an execution with no end."""

    def __init__(self, directory, *, cycles=False, optimise=True):
        for program in ("spin", "gcc"):
            if not shutil.which(program):
                raise RuntimeError(f"The model needs `{program}`. `make model` installs it.")
        self._directory, self._cycles = Path(directory), cycles
        for source in Path(__file__).parent.glob("*.pml"):
            shutil.copy(source, directory)
        (self._directory / "tables.h").write_text(tables.promela())
        (self._directory / "settings.h").write_text(_settings_header())
        # Every step uses shared variables, so partial order reduction would find nothing to leave out.
        self._flags = [
            "-DNOREDUCE",
            "-DNOFAIR",
            f"-DMEMLIM={_MEMORY_MEGABYTES}",
            "-DNP" if cycles else "-DSAFETY",
        ]
        self._flags += ["-w", "-O1" if optimise else "-O0"]

    def _verifier(self, bound):
        """Return the verifier of the bound's model, which is built when it is first needed."""
        name = bound.model
        if not (self._directory / name).exists():
            self._run(["spin", "-a", f"{name}.pml"])
            self._run(["gcc", *self._flags, "-o", name, "pan.c"])
        return f"./{name}"

    def search(self, bound, *, fault=None, properties=PROPERTIES, depth=_DEPTH):
        """Explore every state within the bound, or stop at the first violation."""
        verifier = self._verifier(bound)
        began, settings = time.monotonic(), _settings(bound, fault, properties)
        hash_bits = 22 if bound in SMALL or fault else 25
        report = self._run([verifier, "-n", f"-m{depth}", f"-w{hash_bits}", *["-l"] * self._cycles], settings)
        violated = _violation(report)
        return Verdict(
            violated,
            complete=not any(sign in report for sign in _INCOMPLETE),
            states=int(float(re.search(r"(\S+) states, stored", report)[1])),
            seconds=time.monotonic() - began,
            reached=frozenset(re.findall(r"^reached: (\w+)", report, re.MULTILINE)),
            trace=_trace(self._run([verifier, "-r", "-S", "-n"], settings)) if violated else "",
        )

    def put_back(self, fault):
        """Only the property that should catch the fault is checked, so that no other gets there first."""
        return self.search(fault.bound, fault=fault, properties=[fault.caught_by])

    def _run(self, command, settings=None):
        environment = os.environ | (settings or {})
        done = subprocess.run(command, cwd=self._directory, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"`{' '.join(command)}` failed:\n{done.stdout}{done.stderr}")
        return done.stdout


def _violation(report):
    if re.search(r"errors: (\d+)", report)[1] == "0":
        return None
    error = re.search(r"^pan:1: (.*) \(at depth", report, re.MULTILINE)[1]
    return "no_livelock" if "non-progress cycle" in error else error.removeprefix("assertion violated ")


def _trace(replay):
    steps = replay.partition("pan:1:")[0].splitlines()
    return "\n".join(line for line in steps if not line.startswith("reached: "))
