"""A pipeline's shape as data. A run keeps the plan that it started with."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

Effect = Literal["pure", "read", "idempotent", "once"]
Kind = Literal[
    "sequence", "agent", "step", "check", "approval", "parallel", "each", "choose", "repeat", "wait",
    "team", "swarm", "board",
]  # fmt: skip


class Message(BaseModel):
    """Crosses Temporal as a small JSON object, so any data converter carries it."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    def pack(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def sent_as(name: str, default: Any = ...) -> Any:
    """A field that crosses Temporal under another name, which running workflows and older workers use."""
    return Field(default, validation_alias=name, serialization_alias=name)


class Node(Message):
    """One step. A sequence's name is its case label under a `choose`, and empty elsewhere."""

    kind: Kind
    name: str = ""
    children: list["Node"] = []
    # The name that the step's code uses -> the partition.
    reads: dict[str, str] = {}
    # The each, repeat, team and swarm steps around this one, outermost first.
    within: list[str] = []
    # The checks that come before this step. Their verdicts must still hold when it acts.
    guards: list[str] = []
    # The partition that holds this node's value once it is done.
    gives: str | None = None
    effect: Effect = "pure"
    # A function of the step's arguments says whether it needs approval.
    has_predicate: bool = False
    sandbox: str | None = None
    limit: int = 0
    concurrency: int = 1
    tolerant: bool = False
    seconds: float | None = None

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


class Partition(Message):
    owner: str
    # How many enclosing steps give each of their items its own copy of this partition.
    depth: int = 0


class SandboxPlan(Message):
    spec: dict[str, Any] = {}
    shared: bool = False


class Plan(Message):
    pipeline: str
    version: str
    root: Node
    output: str | None = None
    partitions: dict[str, Partition] = {}
    sandboxes: dict[str, SandboxPlan] = {}
    local_activities: bool = False
    undo_on_failure: bool = False
    api_decisions_only: bool = False

    @cached_property
    def groups(self) -> dict[str, str]:
        """A lead -> its team, and a peer -> its swarm."""
        members = {"team": slice(1), "swarm": slice(None)}
        groups = [node for node in self.steps.values() if node.kind in members]
        return {agent.name: node.name for node in groups for agent in node.children[members[node.kind]]}

    @cached_property
    def steps(self) -> dict[str, Node]:
        return {node.name: node for node in self.root.walk() if node.kind not in ("sequence", "parallel")}

    @cached_property
    def approvals_before(self) -> dict[str, list[str]]:
        """For each step, the `Approval` steps that come before it on some path, in one pass of any loop."""
        found: dict[str, list[str]] = {}

        def visit(node: Node, before: list[str]) -> list[str]:
            if node.kind == "sequence":
                for child in node.children:
                    before = visit(child, before)
                return before
            found[node.name] = before
            inner = [name for child in node.children for name in visit(child, before)]
            return list(dict.fromkeys([*before, *inner, *[node.name] * (node.kind == "approval")]))

        visit(self.root, [])
        return found

    @cached_property
    def approvals(self) -> list[Node]:
        return [node for node in self.steps.values() if node.kind == "approval"]
