"""Steps that steer a run: approvals, branches, loops and waits."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from perdure.definitions.actions import Target
from perdure.definitions.functions import Function
from perdure.definitions.options import Duration, at_least, check_name, names, seconds, text
from perdure.errors import DefinitionError
from perdure.values import Contract

MAX_ITEMS = 20_000


class Named:
    def __init__(self, name: str) -> None:
        kind = type(self).__name__
        self.name = check_name(name, f"a step ({kind} takes its name first)")
        self.label = f"{kind}({name!r})"

    def __repr__(self) -> str:
        return self.label

    def _one_of(self, value: str, option: str, *allowed: str) -> str:
        if value not in allowed:
            raise DefinitionError(f"{self.label}: {option} must be {' or '.join(map(repr, allowed))}.")
        return value


def _steps(given: Any, what: str) -> Any:
    """One step or a list of them. The planner looks at each."""
    if given is None or isinstance(given, str | int | float | Mapping | set):
        raise DefinitionError(f"{what} takes a list of steps, not {given!r:.200}.")
    return given


class Approval(Named):
    """Waits for a person to approve the partitions in `over`. A rejection ends the run.

    It covers the effects after it: where the run has waited since, it is checked again before the next.
    """

    def __init__(
        self,
        name: str,
        *,
        over: Sequence[str] = ("input",),
        description: str = "",
        roles: Sequence[str] = (),
        expires: Duration | None = None,
    ) -> None:
        super().__init__(name)
        self.over = names(over, f"{self.label}: over")
        self.description = text(description, f"{self.label}: description") or ""
        self.roles = names(roles, f"{self.label}: roles")
        self.expires = seconds(expires, f"{self.label}: expires")


class Parallel:
    """Runs its branches at once. A branch is a step or a list of steps, and can't read another's."""

    def __init__(self, *branches: Any) -> None:
        self.branches = branches


class Each(Named):
    """Runs `steps` for each item of a list, and writes their last values as a list in the same order.

    `over` is a partition, a field of one (`"order.lines"`), or a function of partitions.
    With `on_error="skip"`, an item that fails or is rejected gives `None` and the others go on.
    """

    def __init__(
        self,
        name: str,
        *,
        over: str | Target,
        steps: Sequence[Any],
        item: str = "item",
        concurrency: int = 8,
        on_error: Literal["fail", "skip"] = "fail",
    ) -> None:
        super().__init__(name)
        self.over = over if isinstance(over, str) else Function(over, f"{self.label}: over")
        self.steps = _steps(steps, f"{self.label}: steps")
        self.item = check_name(item, "an item")
        self.concurrency = at_least(concurrency, 1, f"{self.label}: concurrency")
        self.on_error = self._one_of(on_error, "on_error", "fail", "skip")


class Choose(Named):
    """Runs the case whose label `by`, a function of partitions, returns."""

    def __init__(self, name: str, *, by: Target, cases: Mapping[Any, Any]) -> None:
        super().__init__(name)
        self.by = Function(by, f"{self.label}: by")
        if not isinstance(cases, Mapping):
            raise DefinitionError(f"{self.label}: cases must be a dict of labels to steps.")
        self.cases = {
            case_label(label): _steps(steps, f"{self.label}: cases") for label, steps in cases.items()
        }
        if not cases or len(self.cases) < len(cases):
            raise DefinitionError(f"{self.label} needs cases, with labels that differ as text.")


def case_label(value: Any) -> str:
    """The same text for a value and for its JSON, which is what the ledger holds."""
    return str(getattr(value, "value", value))


class Repeat(Named):
    """Runs `steps` until `until`, a function of partitions, is true, and at most `limit` times."""

    def __init__(
        self,
        name: str,
        *,
        steps: Sequence[Any],
        limit: int,
        until: Target | None = None,
        on_limit: Literal["fail", "continue"] = "fail",
    ) -> None:
        super().__init__(name)
        self.steps = _steps(steps, f"{self.label}: steps")
        self.limit = at_least(limit, 1, f"{self.label}: limit")
        self.until = Function(until, f"{self.label}: until") if until is not None else None
        self.on_limit = self._one_of(on_limit, "on_limit", "fail", "continue")


class Wait(Named):
    """Sleeps for a time, or until an event of this name arrives. With both, a timeout writes `None`."""

    def __init__(self, name: str, *, timeout: Duration | None = None, event: Any = None) -> None:
        super().__init__(name)
        if timeout is None and event is None:
            raise DefinitionError(f"{self.label} needs timeout=, event=<type>, or both.")
        self.timeout = seconds(timeout, f"{self.label}: timeout")
        self.event = None if event is None else Contract(event, f"{self.label}: event")
