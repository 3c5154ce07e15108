"""A pipeline's shape as data. A run keeps the plan that it started with."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

Effect = Literal["pure", "read", "idempotent", "once"]
Kind = Literal[
    "sequence", "agent", "step", "check", "approval", "parallel", "each", "choose", "repeat", "wait",
    "team", "swarm", "board", "command",
]  # fmt: skip


class Message(BaseModel):
    """The base of Perdure's messages.

    Each crosses Temporal as plain JSON, which any data converter carries.
    """

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    def pack(self) -> dict[str, Any]:
        """Return the JSON data to send, without the fields that have their default value."""
        return self.model_dump(exclude_defaults=True)

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def sent_as(name: str, default: Any = ...) -> Any:
    """Declare a field that crosses Temporal under another name, which older workflows and workers use."""
    return Field(default, validation_alias=name, serialization_alias=name)


class Node(Message):
    """One step. A sequence's name is its case label under a `choose`, and empty elsewhere."""

    kind: Kind
    name: str = ""
    children: list["Node"] = []
    # The partitions that the step reads, by the names that its code uses for them.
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
        """Yield this node and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()


class Partition(Message):
    """A partition in a plan. `owner` is the step that may write it."""

    owner: str
    # How many enclosing steps give each of their items its own copy of this partition.
    depth: int = 0


class SandboxPlan(Message):
    """A sandbox in a plan. If it is `shared`, all items use one VM rather than one each."""

    spec: dict[str, Any] = {}
    shared: bool = False


class Plan(Message):
    """A pipeline's steps, partitions and sandboxes, without its code."""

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
        """The name of each lead's team and each swarm member's swarm, by the agent's name."""
        members = {"team": slice(1), "swarm": slice(None)}
        groups = [node for node in self.steps.values() if node.kind in members]
        return {agent.name: node.name for node in groups for agent in node.children[members[node.kind]]}

    @cached_property
    def steps(self) -> dict[str, Node]:
        """The named nodes by name, in the order of the plan."""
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
