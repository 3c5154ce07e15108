"""Turns a pipeline's steps into a plan, checking every path through them on the way."""

import difflib
import functools
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, get_args, get_origin

from perdure.definitions.actions import Check, Step, Tool
from perdure.definitions.agents import Agent
from perdure.definitions.control import Approval, Choose, Each, Parallel, Repeat, Wait
from perdure.definitions.functions import Function
from perdure.definitions.sandboxes import Sandbox
from perdure.definitions.teams import Swarm, Team
from perdure.definitions.values import Contract, bare, fits, type_name
from perdure.errors import DefinitionError
from perdure.messages.plan import Kind, Node, Partition, SandboxPlan

# Temporal allows a workflow 2,000 pending activities, and each item may have several.
MAX_WIDTH = 500


@dataclass
class _Place:
    """What a step can see from where it stands."""

    visible: dict[str, str]
    guards: tuple[str, ...] = ()
    within: tuple[str, ...] = ()
    depth: int = 0
    # How many copies of a step here can be under way at once.
    width: int = 1
    # Inside a Repeat: reads of what is written later in the loop, to check once all of it is known.
    later: list[tuple[str, str, Any]] | None = None
    # What agents here read without asking: their item, task or handoff.
    given: dict[str, str] = field(default_factory=dict)

    def branch(self, **changes: Any) -> "_Place":
        return replace(self, visible=dict(self.visible), **changes)

    def join(self, branch: "_Place") -> None:
        self.guards = tuple(dict.fromkeys(self.guards + branch.guards))

    def inside(self, name: str, **changes: Any) -> "_Place":
        return self.branch(within=(*self.within, name), **changes)


class Planner:
    def __init__(self, pipeline: str, input_contract: Contract) -> None:
        self._pipeline = pipeline
        self.code: dict[str, Any] = {}
        self.contracts = {"input": input_contract}
        self.partitions = {"input": Partition(owner="input")}
        self.sandboxes: dict[str, SandboxPlan] = {}
        self.top = _Place({"input": "input"})

    def sequence(self, steps: Any, place: _Place, label: str = "") -> Node:
        children = [self._step(each, place) for each in (steps if isinstance(steps, Sequence) else [steps])]
        gives = next((child.gives for child in reversed(children) if child.gives), None)
        return Node(kind="sequence", name=label, children=children, gives=gives)

    def _step(self, step: Any, place: _Place) -> Node:
        match step:
            case Agent():
                return self._agent(step, place)
            case Step():
                node = self._node("step", step, place, effect=step.effect)
                node.reads = self._parameters(step.label, step.function, place)
                return self._gives(node, step.result, place)
            case Check():
                node = self._node("check", step, place)
                node.reads = self._parameters(step.label, step.function, place)
                place.guards += (step.name,)
                return node
            case Approval():
                reads = {name: self._read(step.label, name, Any, place) for name in step.over}
                return self._node("approval", step, place, reads=reads)
            case Wait():
                return self._wait(step, place)
            case Parallel():
                return self._parallel(step, place)
            case Each():
                return self._each(step, place)
            case Choose():
                return self._choose(step, place)
            case Repeat():
                return self._repeat(step, place)
            case Team():
                return self._team(step, place)
            case Swarm():
                return self._swarm(step, place)
            case Tool():
                raise self._error(f"{step.label} is listed as a step. Give it to an Agent, or use @step.")
        name = getattr(step, "__name__", step)
        raise self._error(f"{name!r} is not a step. Decorate a function with @step or @check.")

    def _agent(self, agent: Agent, place: _Place) -> Node:
        node = self._node("agent", agent, place)
        reads = {name: self._read(agent.label, name, Any, place, optional=True) for name in agent.reads}
        node.reads = {"input": "input"} | place.given | reads
        if agent.sandbox:
            node.sandbox = self._sandbox(agent, agent.sandbox)
        return self._gives(node, agent.writes, place)

    def _sandbox(self, agent: Agent, sandbox: Sandbox) -> str:
        name = sandbox.name or agent.name
        wanted = SandboxPlan(spec=sandbox.spec(), shared=sandbox.name is not None)
        known = self.sandboxes.setdefault(name, wanted)
        if known.shared != wanted.shared:
            raise self._error(f"The sandbox {name!r} bears the name of an agent with its own. Rename it.")
        if known.spec != wanted.spec and sandbox != Sandbox(name):
            raise self._error(
                f"{agent.label} gives the sandbox {name!r} other settings than its first user. "
                f"Write Sandbox({name!r}) alone to share it."
            )
        return name

    def _wait(self, wait: Wait, place: _Place) -> Node:
        node = self._node("wait", wait, place, seconds=wait.timeout)
        if wait.event is None:
            return node
        return self._gives(node, _union([wait.event.type] + [None] * bool(wait.timeout), wait.label), place)

    def _parallel(self, parallel: Parallel, place: _Place) -> Node:
        if not parallel.branches:
            raise self._error("Parallel() needs branches.")
        places = [place.branch() for _ in parallel.branches]
        children = [self.sequence(each, own) for each, own in zip(parallel.branches, places, strict=True)]
        for own in places:
            place.visible |= own.visible
            place.join(own)
        gives = next((child.gives for child in reversed(children) if child.gives), None)
        return Node(kind="parallel", children=children, gives=gives)

    def _each(self, each: Each, place: _Place) -> Node:
        node = self._node("each", each, place, concurrency=each.concurrency, tolerant=each.on_error == "skip")
        if isinstance(each.over, Function):
            node.reads, listed = self._parameters(each.label, each.over, place), each.over.returns
        else:
            name, *fields = each.over.split(".")
            node.reads = {name: self._read(each.label, name, Any, place)}
            listed = self._field_type(each, self.contracts[node.reads[name]].type, fields)
        if not fits(listed, list | tuple):
            raise self._error(f"{each.label} runs over a {type_name(listed)}. Point over= at a list.")
        item_type = next(iter(get_args(bare(listed))), Any)
        inner = self._with_given(each, place, each.item, "item", Contract(item_type, each.label))
        body = self.sequence(each.steps, inner)
        node.children = [body]
        values = _union([self._type(body.gives)] + [None] * node.tolerant, each.label).type
        return self._gives(node, Contract(list[values], each.label), place)  # type: ignore[valid-type]

    def _field_type(self, each: Each, annotation: Any, fields: list[str]) -> Any:
        for name in fields:
            known = getattr(bare(annotation), "__pydantic_fields__", None)
            if known is None and (get_origin(annotation) or annotation) in (dict, Any):
                return Any
            if known is None or name not in known:
                raise self._error(f"{each.label}: {type_name(annotation)} has no field {name!r}.")
            annotation = known[name].annotation
        return annotation

    def _with_given(self, step: Any, place: _Place, alias: str, suffix: str, contract: Contract) -> _Place:
        """The place inside a step that gives each of its items a partition of its own."""
        partition = f"{step.name}.{suffix}"
        width = place.width * step.concurrency
        if width > MAX_WIDTH:
            raise self._error(
                f"{step.label} would run {width} items at once, counting the steps around it. "
                f"Lower its concurrency: the limit is {MAX_WIDTH}."
            )
        given = place.given | {alias: partition}
        inner = place.inside(step.name, depth=place.depth + 1, width=width, given=given)
        self._declare(partition, step.name, contract, inner)
        inner.visible[alias] = partition
        return inner

    def _choose(self, choose: Choose, place: _Place) -> Node:
        node = self._node("choose", choose, place, reads=self._parameters(choose.label, choose.by, place))
        places = {label: place.branch() for label in choose.cases}
        node.children = [self.sequence(steps, places[label], label) for label, steps in choose.cases.items()]
        for own in places.values():
            place.join(own)
        return self._gives(
            node, _union([self._type(case.gives) for case in node.children], choose.label), place
        )

    def _repeat(self, repeat: Repeat, place: _Place) -> Node:
        node = self._node("repeat", repeat, place, limit=repeat.limit, tolerant=repeat.on_limit == "continue")
        later: list[tuple[str, str, Any]] = []
        inner = place.inside(repeat.name, later=later)
        body = self.sequence(repeat.steps, inner)
        node.children = [body]
        place.visible |= inner.visible
        place.join(inner)
        for label, name, wanted in later:
            self._read(label, name, wanted, place, optional=True)
        if repeat.until:
            node.reads = self._parameters(repeat.label, repeat.until, place)
        return self._gives(node, _union([self._type(body.gives)], repeat.label), place)

    def _team(self, team: Team, place: _Place) -> Node:
        node = self._node("team", team, place, concurrency=team.concurrency, limit=team.max_tasks)
        self._declare(f"{team.name}.plan", team.name, Contract(list[dict[str, Any]], team.label), place)
        inner = self._with_given(team, place, "task", "task", Contract(str, team.label))
        workers = [self._agent(worker, inner.branch()) for worker in team.workers.values()]
        node.children = [self._agent(team.lead, place), *workers]
        return self._gives(node, team.lead.writes, place)

    def _swarm(self, swarm: Swarm, place: _Place) -> Node:
        node = self._node("swarm", swarm, place, limit=swarm.max_handoffs)
        handoffs = f"{swarm.name}.handoffs"
        self._declare(handoffs, swarm.name, Contract(list[dict[str, Any]], swarm.label), place)
        inner = place.inside(swarm.name, given=place.given | {"handoffs": handoffs})
        node.children = [self._agent(agent, inner.branch()) for agent in swarm.agents.values()]
        return self._gives(node, _union([a.writes.type for a in swarm.agents.values()], swarm.label), place)

    def _node(self, kind: Kind, step: Any, place: _Place, **fields: Any) -> Node:
        if step.name in self.code or step.name == "input":
            raise self._error(f"The name {step.name!r} is used twice. Each step needs its own: rename one.")
        self.code[step.name] = step
        guards = list(place.guards) if kind in ("agent", "step", "approval") else []
        return Node(kind=kind, name=step.name, within=list(place.within), guards=guards, **fields)

    def _declare(self, partition: str, owner: str, contract: Contract, place: _Place) -> None:
        self.contracts[partition] = contract
        self.partitions[partition] = Partition(owner=owner, depth=place.depth)

    def _gives(self, node: Node, contract: Contract, place: _Place) -> Node:
        self._declare(node.name, node.name, contract, place)
        place.visible[node.name] = node.gives = node.name
        return node

    def _type(self, partition: str | None) -> Any:
        return self.contracts[partition].type if partition else None

    def _parameters(self, label: str, function: Function, place: _Place) -> dict[str, str]:
        return {
            name: self._read(label, name, wanted, place, optional=name in function.defaults)
            for name, wanted in function.types.items()
        }

    def _read(self, label: str, name: str, wanted: Any, place: _Place, optional: bool = False) -> str:
        if name not in place.visible:
            if optional and place.later is not None:
                place.later.append((label, name, wanted))
                return name
            raise self._error(f"{label} reads {name!r}, {self._why_hidden(name, place.visible)}")
        written = self.contracts[place.visible[name]].type
        if not fits(written, wanted):
            raise self._error(
                f"{label} takes {name!r} as {type_name(wanted)}, but it is written as "
                f"{type_name(written)}. Make the two types agree."
            )
        return place.visible[name]

    def _why_hidden(self, name: str, visible: Mapping[str, str]) -> str:
        if name in self.partitions:
            return (
                "which is written in another branch. Read it after the branches join, by their step's name."
            )
        if name in self.code:
            return "which writes nothing. Read the partition that it covers."
        close = difflib.get_close_matches(name, visible, n=1)
        fix = f"Did you mean {close[0]!r}?" if close else f"Move the step that writes {name!r} before it."
        return f"which nothing writes earlier. {fix} It can read: {', '.join(visible)}."

    def _error(self, message: str) -> DefinitionError:
        return DefinitionError(f"Pipeline {self._pipeline!r}: {message}")


def _union(options: Iterable[Any], owner: str) -> Contract:
    kinds = [type(None) if option is None else option for option in options]
    return Contract(Any if Any in kinds else functools.reduce(operator.or_, kinds), owner)
