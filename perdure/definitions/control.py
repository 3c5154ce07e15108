"""Steps that run other steps: once for each item, in one case of several, or in a loop."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from perdure.definitions import shapes
from perdure.definitions.decorated import Target
from perdure.definitions.files import holds_files
from perdure.definitions.functions import Function
from perdure.definitions.named import Named
from perdure.definitions.options import at_least, check_name
from perdure.definitions.planner import DeferredRead, Place, Planner, union_contract
from perdure.errors import DefinitionError
from perdure.messages.plan import Node
from perdure.values import Contract

MAX_ITEMS = 20_000


def _steps(given: Any, what: str) -> Any:
    """Refuse what is plainly neither a step nor a list of steps. The planner checks the rest."""
    if given is None or isinstance(given, str | int | float | Mapping | set):
        raise DefinitionError(f"{what} takes a list of steps, not {given!r:.200}.")
    return given


class Each(Named):
    """A step that runs `steps` once for each item of a list.

    It writes a list, in the same order, of the last value that `steps` wrote for each item.

    - `over`: a partition, a field of one such as `"order.lines"`, or a function whose parameters name
      partitions. It may give at most 20,000 items.
    - `item`: the name by which the steps read their item. Agents are shown it without asking.
    - `concurrency`: how many items run at once.
    - `on_error`: with `"skip"`, an item that fails or is rejected gives `None`, and the others go on.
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

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        tolerant = self.on_error == "skip"
        node = planner.add_step("each", self, place, concurrency=self.concurrency, tolerant=tolerant)
        node.reads, list_type = self._read_list(planner, place)
        if not shapes.fits(list_type, list | tuple):
            raise planner.error(
                f"{self.label} runs over a {shapes.type_name(list_type)}. Point over= at a list."
            )
        item = Contract(shapes.item_type(list_type), self.label)
        inner = planner.place_for_items(self, place, self.item, "item", item)
        over_input = isinstance(self.over, str) and node.reads == {"input": "input"}
        if over_input and not holds_files(planner.contracts["input"]):
            # Agents inside are shown the input without the list, or each of N would be sent all N items.
            planner.add_partition(f"{self.name}.input", self.name, Contract(Any, self.label), place)
            inner.given["input"] = f"{self.name}.input"
        body = _plan_body(self, planner, inner)
        node.children = [body]
        planner.check_width(node, self.label)
        planner.mark_internal(inner.visible.keys() - place.visible.keys(), self.name)
        values = union_contract([planner.result_type(body)] + [None] * tolerant, self.label).type
        return planner.write_result(node, Contract(list[values], self.label), place)  # type: ignore[valid-type]

    def _read_list(self, planner: Planner, place: Place) -> tuple[dict[str, str], Any]:
        """Return the partitions that `over` reads, and the type of the list that it gives."""
        if isinstance(self.over, Function):
            return planner.read_parameters(self.label, self.over, place), self.over.returns
        name, *fields = self.over.split(".")
        partition = planner.read(self.label, name, Any, place)
        found = planner.contracts[partition].type
        for field in fields:
            try:
                found = shapes.field_type(found, field)
            except KeyError:
                raise planner.error(
                    f"{self.label}: {shapes.type_name(found)} has no field {field!r}."
                ) from None
        return {name: partition}, found


class Choose(Named):
    """A step that runs one of several cases.

    `by` is a function whose parameters name partitions, and `cases` maps each value that it may return to a
    step or a list of steps. A value with no case fails the run. `Choose` writes the last value that the case
    wrote, or `None` if it wrote nothing.
    """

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

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        reads = planner.read_parameters(self.label, self.by, place)
        node = planner.add_step("choose", self, place, reads=reads)
        places = {label: place.branch() for label in self.cases}
        node.children = [planner.sequence(steps, places[label], label) for label, steps in self.cases.items()]
        for own in places.values():
            place.take_guards(own)
            planner.mark_internal(own.visible.keys() - place.visible.keys(), self.name)
        for value in shapes.possible_values(self.by.returns) or ():
            if case_label(value) not in self.cases:
                raise planner.error(f"{self.label} has no case for {value!r}. Add one: it may be empty, [].")
        result = union_contract(map(planner.result_type, node.children), self.label)
        return planner.write_result(node, result, place)


def case_label(value: Any) -> str:
    """Return the label of a case as text. An enum member and its value, which the ledger holds, agree."""
    return str(getattr(value, "value", value))


class Repeat(Named):
    """A step that runs `steps` in a loop, and writes the last value of the last pass.

    `until` is a function whose parameters name partitions. It is called after each pass, and the loop ends
    when it returns true. If it is still false after `limit` passes the run fails, or goes on with
    `on_limit="continue"`. Without `until`, the loop makes `limit` passes.

    A step can read what a later one wrote in the previous pass: an agent through `reads`, and a function
    through a parameter that has a default.
    """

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

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        tolerant = self.on_limit == "continue"
        node = planner.add_step("repeat", self, place, limit=self.limit, tolerant=tolerant)
        deferred: list[DeferredRead] = []
        inner = place.inside(self.name, deferred=deferred)
        body = _plan_body(self, planner, inner)
        node.children = [body]
        place.join(inner)
        # Only now is it known what the loop writes, and so what a step can read from an earlier pass.
        for read in deferred:
            planner.read(read.reader, read.name, read.wanted, place, optional=True)
        if self.until:
            node.reads = planner.read_parameters(self.label, self.until, place)
        return planner.write_result(node, union_contract([planner.result_type(body)], self.label), place)


def _plan_body(step: Each | Repeat, planner: Planner, inner: Place) -> Node:
    body = planner.sequence(step.steps, inner)
    if not body.children:
        raise planner.error(f"{step.label} needs steps=[...], with at least one step.")
    return body
