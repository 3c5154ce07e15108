"""Turns a pipeline's steps into a plan, checking every path through them on the way."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from perdure.definitions import shapes
from perdure.definitions.actions import Action, Check, Step, Tool, unwrapped
from perdure.definitions.agents import Agent
from perdure.definitions.board import BOARD_TOOLS, Board, BoardSnapshot, BoardState
from perdure.definitions.control import Approval, Choose, Each, Parallel, Repeat, Wait, case_label
from perdure.definitions.files import holds_files
from perdure.definitions.functions import Function
from perdure.definitions.injected import Call, Later
from perdure.definitions.sandboxes import Sandbox
from perdure.definitions.shapes import fits, type_name
from perdure.definitions.teams import Swarm, Team, handoff_tool
from perdure.errors import DefinitionError
from perdure.messages.plan import Kind, Node, Partition, SandboxPlan
from perdure.values import Contract

# Temporal allows a workflow 2,000 pending activities, and each item may have several.
MAX_WIDTH = 500


@dataclass
class _Place:
    """What a step can see from where it stands."""

    visible: dict[str, str]
    guards: tuple[str, ...] = ()
    within: tuple[str, ...] = ()
    depth: int = 0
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
        self._boards: dict[str, Board] = {}
        # A partition -> the step outside of which it can't be read.
        self._hidden_in: dict[str, str] = {}

    def sequence(self, steps: Any, place: _Place, label: str = "") -> Node:
        listed = steps if isinstance(steps, Sequence) and not isinstance(steps, str) else [steps]
        children = [self._step(unwrapped(each), place) for each in listed]
        gives = next((child.gives for child in reversed(children) if child.gives), None)
        return Node(kind="sequence", name=label, children=children, gives=gives)

    def _step(self, step: Any, place: _Place) -> Node:
        match step:
            case Agent():
                return self._agent(step, place)
            case Step():
                self._check_callback(step)
                node = self._node("step", step, place, effect=step.effect)
                node.has_predicate = isinstance(step.approval, Function)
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
            case BoardSnapshot():
                if self._boards.get(step.board.name) != step.board:
                    raise self._error(f"No agent before the snapshot {step.name!r} has its board as a tool.")
                return self._gives(self._node("board", step, place), Contract(BoardState, step.label), place)
            case Board():
                raise self._error("A Board goes in an agent's tools. As a step, write board.snapshot(NAME).")
            case Tool():
                raise self._error(f"{step.label} is listed as a step. Give it to an Agent, or use @step.")
        name = getattr(step, "__name__", step)
        raise self._error(f"{name!r} is not a step. Decorate a function with @step or @check.")

    def _agent(self, agent: Agent, place: _Place) -> Node:
        node = self._node("agent", agent, place)
        reads = {name: self._read(agent.label, name, Any, place, optional=True) for name in agent.reads}
        unasked = {"input": "input"} | place.given
        node.reads = {
            name: each for name, each in unasked.items() if agent.sees_input or name != "input"
        } | reads
        for tool in agent.tools.values():
            self._check_callback(tool)
        self._check_board(agent)
        if agent.sandbox:
            node.sandbox = self._sandbox(agent, agent.sandbox)
        return self._gives(node, agent.writes, place)

    def _check_callback(self, action: Action) -> None:
        if Later in shapes.options(action.function.returns) and not action.function.wants(Call):
            raise self._error(f"{action.label} returns Later, so it must take a Call and hand call.key on.")

    def _check_board(self, agent: Agent) -> None:
        boards = [each for each in agent.builtins if isinstance(each, Board)]
        if len(boards) > 1:
            raise self._error(f"{agent.label} has {len(boards)} boards. An agent works one.")
        for board in boards:
            if self._boards.setdefault(board.name, board) != board:
                raise self._error(f"Two different boards are named {board.name!r}. Share one, or rename one.")
            self._check_reserved(agent, BOARD_TOOLS, "its board")

    def _check_reserved(self, agent: Agent, reserved: Iterable[str], owner: str) -> None:
        if taken := agent.tools.keys() & reserved:
            raise self._error(f"{agent.label} gets a tool {min(taken)!r} from {owner}. Give yours a name=.")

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
        places = [place.branch(later=None if place.later is None else []) for _ in parallel.branches]
        children = [self.sequence(each, own) for each, own in zip(parallel.branches, places, strict=True)]
        for own in places:
            place.visible |= own.visible
            place.join(own)
        for own in places:
            for label, name, wanted in own.later or ():
                # Which pass's value it got would depend on which branch was faster.
                if name in place.visible and name not in own.visible:
                    raise self._error(f"{label} reads {name!r}, {self._why_hidden(name, own.visible)}")
                assert place.later is not None
                place.later.append((label, name, wanted))
        gives = next((child.gives for child in reversed(children) if child.gives), None)
        return self._within_width(Node(kind="parallel", children=children, gives=gives), "Parallel")

    def _within_width(self, node: Node, label: str) -> Node:
        if (width := _width(node)) > MAX_WIDTH:
            raise self._error(
                f"{label} would run {width} steps at once, counting those inside it. "
                f"Lower a concurrency: the limit is {MAX_WIDTH}."
            )
        return node

    def _body(self, step: Each | Repeat, place: _Place) -> Node:
        body = self.sequence(step.steps, place)
        if not body.children:
            raise self._error(f"{step.label} needs steps=[...], with at least one step.")
        return body

    def _hide(self, inner: _Place, outer: _Place, step: str) -> None:
        self._hidden_in |= dict.fromkeys(inner.visible.keys() - outer.visible.keys(), step)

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
        inner = self._with_given(
            each, place, each.item, "item", Contract(shapes.item_type(listed), each.label)
        )
        over_input = isinstance(each.over, str) and node.reads == {"input": "input"}
        if over_input and not holds_files(self.contracts["input"]):
            # Or each of N agents would be sent all N items.
            self._declare(f"{each.name}.input", each.name, Contract(Any, each.label), place)
            inner.given["input"] = f"{each.name}.input"
        body = self._body(each, inner)
        node.children = [body]
        self._within_width(node, each.label)
        self._hide(inner, place, each.name)
        values = _union([self._type(body.gives)] + [None] * node.tolerant, each.label).type
        return self._gives(node, Contract(list[values], each.label), place)  # type: ignore[valid-type]

    def _field_type(self, each: Each, annotation: Any, fields: list[str]) -> Any:
        for name in fields:
            try:
                annotation = shapes.field_type(annotation, name)
            except KeyError:
                raise self._error(f"{each.label}: {type_name(annotation)} has no field {name!r}.") from None
        return annotation

    def _with_given(self, step: Any, place: _Place, alias: str, suffix: str, contract: Contract) -> _Place:
        """The place inside a step that gives each of its items a partition of its own."""
        partition = f"{step.name}.{suffix}"
        if (alias in place.visible and alias not in place.given) or alias == "input":
            raise self._error(f"{step.label} calls its {suffix} {alias!r}, which is taken. Rename one.")
        given = place.given | {alias: partition}
        inner = place.inside(step.name, depth=place.depth + 1, given=given)
        self._declare(partition, step.name, contract, inner)
        inner.visible[alias] = partition
        return inner

    def _choose(self, choose: Choose, place: _Place) -> Node:
        node = self._node("choose", choose, place, reads=self._parameters(choose.label, choose.by, place))
        places = {label: place.branch() for label in choose.cases}
        node.children = [self.sequence(steps, places[label], label) for label, steps in choose.cases.items()]
        for own in places.values():
            place.join(own)
            self._hide(own, place, choose.name)
        for value in shapes.possible_values(choose.by.returns) or ():
            if case_label(value) not in choose.cases:
                raise self._error(f"{choose.label} has no case for {value!r}. Add one: it may be empty, [].")
        return self._gives(
            node, _union([self._type(case.gives) for case in node.children], choose.label), place
        )

    def _repeat(self, repeat: Repeat, place: _Place) -> Node:
        node = self._node("repeat", repeat, place, limit=repeat.limit, tolerant=repeat.on_limit == "continue")
        later: list[tuple[str, str, Any]] = []
        inner = place.inside(repeat.name, later=later)
        body = self._body(repeat, inner)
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
        self._check_reserved(team.lead, ("delegate", "open_result"), team.label)
        lead = self._agent(team.lead, place)
        # So that the plan outlives any rebuild of the lead's context.
        lead.reads.setdefault("plan", f"{team.name}.plan")
        node.children = [lead, *workers]
        self._within_width(node, team.label)
        self._hidden_in |= dict.fromkeys(team.workers, team.name)
        return self._gives(node, team.lead.writes, place)

    def _swarm(self, swarm: Swarm, place: _Place) -> Node:
        node = self._node("swarm", swarm, place, limit=swarm.max_handoffs)
        handoffs = f"{swarm.name}.handoffs"
        self._declare(handoffs, swarm.name, Contract(list[dict[str, Any]], swarm.label), place)
        inner = place.inside(swarm.name, given=place.given | {"handoffs": handoffs})
        node.children = [self._agent(agent, inner.branch()) for agent in swarm.agents.values()]
        for name, targets in swarm.edges.items():
            self._check_reserved(swarm.agents[name], map(handoff_tool, targets), swarm.label)
        self._hidden_in |= dict.fromkeys(swarm.agents, swarm.name)
        return self._gives(node, _union([a.writes.type for a in swarm.agents.values()], swarm.label), place)

    def _node(self, kind: Kind, step: Any, place: _Place, **fields: Any) -> Node:
        if step.name in self.code or step.name == "input" or step.name in place.given:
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
        if step := self._hidden_in.get(name):
            return f"which is written only inside {step!r}. Read {step!r}, after it."
        if name in self.partitions:
            return "which is written in another branch. Read it after the branches join."
        if name in self.code and not isinstance(self.code[name], Check | Approval | Wait):
            return (
                "which is not written until that step ends. Only inside a Repeat can an earlier pass be read."
            )
        if name in self.code:
            return "which writes nothing. Read the partition that it covers."
        close = difflib.get_close_matches(name, visible, n=1)
        fix = f"Did you mean {close[0]!r}?" if close else f"Move the step that writes {name!r} before it."
        return f"which nothing writes earlier. {fix} It can read: {', '.join(visible)}."

    def _error(self, message: str) -> DefinitionError:
        return DefinitionError(f"Pipeline {self._pipeline!r}: {message}")


def _union(options: Iterable[Any], owner: str) -> Contract:
    return Contract(shapes.union(options), owner)


def _width(node: Node) -> int:
    """How many of the steps in a node can be under way at once."""
    widths = [_width(child) for child in node.children]
    return sum(widths) if node.kind == "parallel" else node.concurrency * max(widths, default=1)
