"""Turns a pipeline's steps into a plan, and checks every path through them on the way.

Each kind of step plans itself, as a `Plannable`. This module has only what all kinds share: which names are
taken, which partitions exist and with what types, and which of them a step may read.
"""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, runtime_checkable

from perdure.definitions import shapes
from perdure.definitions.decorated import unwrapped
from perdure.definitions.functions import Function
from perdure.definitions.shapes import fits, type_name
from perdure.errors import DefinitionError
from perdure.messages.plan import Kind, Node, Partition, SandboxPlan
from perdure.values import Contract

# Temporal allows a workflow 2,000 pending activities, and each item may have several.
MAX_WIDTH = 500


@runtime_checkable
class Plannable(Protocol):
    """Anything that may be listed in a pipeline's `steps`."""

    def add_to_plan(self, planner: "Planner", place: "Place") -> Node:
        """Return this step's node of the plan, or raise `planner.error(...)` if it can't stand here.

        Most steps call `planner.add_step`, then `planner.read` for each partition that they read, and
        last `planner.write_result`. `Step` and `Wait` are short examples.
        """


class DeferredRead(NamedTuple):
    """An optional read inside a `Repeat`, of a partition that a later step of the loop may write."""

    reader: str
    name: str
    wanted: Any


@dataclass
class Place:
    """A point in a pipeline, and what a step at that point can read. Planning a step moves it on."""

    # Each name that a step here may read -> the partition that it stands for.
    visible: dict[str, str]
    # The checks that come before this point.
    guards: tuple[str, ...] = ()
    # The steps that this point is inside, outermost first.
    within: tuple[str, ...] = ()
    # How many of those give each of their items its own copy of a partition.
    depth: int = 0
    # The reads to check once the whole loop has been planned. None outside a loop.
    deferred: list[DeferredRead] | None = None
    # What agents here are shown without listing it in `reads`: their item, task or handoffs.
    given: dict[str, str] = field(default_factory=dict)

    def branch(self, **changes: Any) -> "Place":
        """Return a copy for one branch, so that what the branch writes is not visible here."""
        return replace(self, visible=dict(self.visible), **changes)

    def inside(self, name: str, **changes: Any) -> "Place":
        """Return a copy for the steps inside the step `name`."""
        return self.branch(within=(*self.within, name), **changes)

    def take_guards(self, branch: "Place") -> None:
        """Make the checks in a branch guard the steps that follow it."""
        self.guards = tuple(dict.fromkeys(self.guards + branch.guards))

    def join(self, branch: "Place") -> None:
        """Go on after a branch that always runs: take its checks, and make its writes visible."""
        self.visible |= branch.visible
        self.take_guards(branch)


class Planner:
    """Collects the steps, partitions and sandboxes of one pipeline while its steps plan themselves."""

    def __init__(self, pipeline: str, input_contract: Contract) -> None:
        self._pipeline = pipeline
        # Each step's definition, by its name.
        self.code: dict[str, Any] = {}
        self.contracts = {"input": input_contract}
        self.partitions = {"input": Partition(owner="input")}
        self.sandboxes: dict[str, SandboxPlan] = {}
        # What steps share by name, such as a board, under its class and that name.
        self.shared: dict[tuple[type, str], Any] = {}
        # The place outside all branches and loops.
        self.top = Place({"input": "input"})
        # A partition -> the step outside of which it can't be read.
        self._hidden_in: dict[str, str] = {}
        self._writes_nothing: set[str] = set()

    def sequence(self, steps: Any, place: Place, label: str = "") -> Node:
        """Plan one step, or a list of them that run in order."""
        listed = steps if isinstance(steps, Sequence) and not isinstance(steps, str) else [steps]
        children = [self._plannable(each).add_to_plan(self, place) for each in listed]
        return Node(kind="sequence", name=label, children=children, gives=last_written(children))

    def _plannable(self, given: Any) -> Plannable:
        step = unwrapped(given)
        # A class such as `Agent` has the method too, but only an instance of it is a step.
        if isinstance(step, Plannable) and not isinstance(step, type):
            return step
        name = getattr(step, "__name__", step)
        raise self.error(f"{name!r} is not a step. Decorate a function with @step or @check.")

    def add_step(
        self,
        kind: Kind,
        step: Any,
        place: Place,
        *,
        guarded: bool = False,
        writes: bool = True,
        **fields: Any,
    ) -> Node:
        """Claim `step.name`, and return a new node with `fields`.

        With `guarded`, the checks before the step must still hold when it acts. Pass `writes=False` for a
        step that will have no partition, so that whoever tries to read it is told why.
        """
        if step.name in self.code or step.name == "input" or step.name in place.given:
            raise self.error(f"The name {step.name!r} is used twice. Each step needs its own: rename one.")
        self.code[step.name] = step
        if not writes:
            self._writes_nothing.add(step.name)
        guards = list(place.guards) if guarded else []
        return Node(kind=kind, name=step.name, within=list(place.within), guards=guards, **fields)

    def add_partition(self, partition: str, owner: str, contract: Contract, place: Place) -> None:
        """Declare a partition that the step `owner` writes. This does not make it visible to any step."""
        self.contracts[partition] = contract
        self.partitions[partition] = Partition(owner=owner, depth=place.depth)

    def write_result(self, node: Node, contract: Contract, place: Place) -> Node:
        """Declare the partition that has the step's name, let later steps read it, and return `node`."""
        self.add_partition(node.name, node.name, contract, place)
        place.visible[node.name] = node.gives = node.name
        return node

    def result_type(self, node: Node) -> Any:
        """Return the type of a planned node's value, or None if it has no value."""
        return self.contracts[node.gives].type if node.gives else None

    def place_for_items(self, step: Any, place: Place, alias: str, suffix: str, contract: Contract) -> Place:
        """Return the place inside a step that runs its children once for each item or task.

        They read theirs as `alias`, which stands for the partition `STEP.SUFFIX`.
        """
        partition = f"{step.name}.{suffix}"
        if (alias in place.visible and alias not in place.given) or alias == "input":
            raise self.error(f"{step.label} calls its {suffix} {alias!r}, which is taken. Rename one.")
        inner = place.inside(step.name, depth=place.depth + 1, given=place.given | {alias: partition})
        self.add_partition(partition, step.name, contract, inner)
        inner.visible[alias] = partition
        return inner

    def mark_internal(self, names: Iterable[str], step: str) -> None:
        """Note that these names can be read only inside `step`, to explain a read from outside it."""
        self._hidden_in |= dict.fromkeys(names, step)

    def read(self, reader: str, name: str, wanted: Any, place: Place, optional: bool = False) -> str:
        """Check that `name` can be read here as the type `wanted`, and return its partition.

        `reader` is the step's label, for errors. Inside a loop, an `optional` read may be of a later step.
        """
        if name not in place.visible:
            if optional and place.deferred is not None:
                place.deferred.append(DeferredRead(reader, name, wanted))
                return name
            raise self.unreadable(reader, name, place)
        written = self.contracts[place.visible[name]].type
        if not fits(written, wanted):
            raise self.error(
                f"{reader} takes {name!r} as {type_name(wanted)}, but it is written as "
                f"{type_name(written)}. Make the two types agree."
            )
        return place.visible[name]

    def read_parameters(self, reader: str, function: Function, place: Place) -> dict[str, str]:
        """`read` the partition that each parameter of a function names. One with a default is optional."""
        return {
            name: self.read(reader, name, wanted, place, optional=name in function.defaults)
            for name, wanted in function.types.items()
        }

    def schemas(self, reads: dict[str, str]) -> dict[str, dict[str, Any]]:
        """Return the JSON Schema of each of a step's reads.

        One of a later step in a loop is not known yet.
        """
        return {
            alias: self.contracts[name].schema if name in self.contracts else {}
            for alias, name in reads.items()
        }

    def check_width(self, node: Node, label: str) -> None:
        """Refuse a node that could run more than `MAX_WIDTH` steps at once."""
        if (width := _width(node)) > MAX_WIDTH:
            raise self.error(
                f"{label} would run {width} steps at once, counting those inside it. "
                f"Lower a concurrency: the limit is {MAX_WIDTH}."
            )

    def error(self, message: str) -> DefinitionError:
        """Return an error to raise, with the pipeline's name before the message."""
        return DefinitionError(f"Pipeline {self._pipeline!r}: {message}")

    def unreadable(self, reader: str, name: str, place: Place) -> DefinitionError:
        """Return the error for a read of a name that is not visible at `place`."""
        return self.error(f"{reader} reads {name!r}, {self._why_hidden(name, place.visible)}")

    def _why_hidden(self, name: str, visible: Mapping[str, str]) -> str:
        if step := self._hidden_in.get(name):
            return f"which is written only inside {step!r}. Read {step!r}, after it."
        if name in self.partitions:
            return "which is written in another branch. Read it after the branches join."
        if name in self._writes_nothing:
            return "which writes nothing. Read the partition that it covers."
        if name in self.code:
            return (
                "which is not written until that step ends. Only inside a Repeat can an earlier pass be read."
            )
        close = difflib.get_close_matches(name, visible, n=1)
        fix = f"Did you mean {close[0]!r}?" if close else f"Move the step that writes {name!r} before it."
        return f"which nothing writes earlier. {fix} It can read: {', '.join(visible)}."


def last_written(nodes: Sequence[Node]) -> str | None:
    """Return the partition of the last of these nodes that writes one."""
    return next((node.gives for node in reversed(nodes) if node.gives), None)


def union_contract(types: Iterable[Any], owner: str) -> Contract:
    """Return the contract of a value that may have any one of these types."""
    return Contract(shapes.union(types), owner)


def _width(node: Node) -> int:
    """Return how many of the steps in a node can run at once."""
    widths = [_width(child) for child in node.children]
    return sum(widths) if node.kind == "parallel" else node.concurrency * max(widths, default=1)
