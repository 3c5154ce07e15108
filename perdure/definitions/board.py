"""A board that the agents of one run share, and its contents as later steps and clients see them."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from pydantic import BaseModel

from perdure.definitions.agents import Agent, Builtin
from perdure.definitions.named import Named
from perdure.definitions.options import check_name, names
from perdure.definitions.planner import Place, Planner
from perdure.errors import DefinitionError
from perdure.messages.plan import Node
from perdure.values import Contract

Relation = Literal["supports", "conflicts", "refines"]

BOARD_TOOLS = (
    "add_tasks", "claim_task", "finish_task", "add_finding", "link_findings", "extend_table", "add_failure",
    "read_board",
)  # fmt: skip


@dataclass(frozen=True)
class Board(Builtin):
    """A store of tasks, findings, a table and known failures, which the agents of one run share.

    List it in the `tools` of each agent that should use it. A run may have several boards with different
    names, and an agent may use one. `entities` and `attributes` are the table's first rows and columns, and
    agents can add more. A cell is `uncertain` if its best finding has a confidence below `certain`.

    Later steps read the board through the step `board.snapshot(NAME)`, and clients through `run.board()`.
    """

    name: str = "board"
    _: KW_ONLY
    entities: Sequence[str] = ()
    attributes: Sequence[str] = ()
    certain: float = 0.7

    def __post_init__(self) -> None:
        label = f"Board({check_name(self.name, 'a board')!r})"
        for option in ("entities", "attributes"):
            object.__setattr__(self, option, tuple(names(getattr(self, option), f"{label}: {option}")))
        if not isinstance(self.certain, int | float) or not 0 <= self.certain <= 1:
            raise DefinitionError(f"{label}: certain must be from 0 to 1, not {self.certain!r}.")

    def snapshot(self, name: str) -> "BoardSnapshot":
        """Return a step that writes the board's contents, as a `BoardState`, to the partition `name`."""
        return BoardSnapshot(name, self)

    def check_use(self, agent: Agent, planner: Planner) -> None:
        boards = [each for each in agent.builtins if isinstance(each, Board)]
        if len(boards) > 1:
            raise planner.error(f"{agent.label} has {len(boards)} boards. An agent works one.")
        if planner.shared.setdefault((Board, self.name), self) != self:
            raise planner.error(f"Two different boards are named {self.name!r}. Share one, or rename one.")
        agent.check_reserved(BOARD_TOOLS, "its board", planner)

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        raise planner.error("A Board goes in an agent's tools. As a step, write board.snapshot(NAME).")


class BoardSnapshot(Named):
    """The step that `Board.snapshot` returns."""

    def __init__(self, name: str, board: Board) -> None:
        super().__init__(name)
        self.board = board

    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        if planner.shared.get((Board, self.board.name)) != self.board:
            raise planner.error(f"No agent before the snapshot {self.name!r} has its board as a tool.")
        node = planner.add_step("board", self, place)
        return planner.write_result(node, Contract(BoardState, self.label), place)


# A docstring on any model below would become part of its JSON Schema, so they have comments instead.
class Task(BaseModel):
    id: int
    title: str
    priority: int = 0
    # The ids of the tasks that must be done first.
    after: list[int] = []
    status: Literal["open", "claimed", "done", "failed"] = "open"
    # The path of the agent that holds it, or that finished it.
    by: str | None = None
    # Its result, why it failed, or why it was released.
    note: str = ""


class Finding(BaseModel):
    id: int
    claim: str
    source: str
    excerpt: str
    confidence: float
    # The path of the agent that added it.
    by: str
    # The cell of the table that this is evidence for, if any, and the value that it gives that cell.
    entity: str = ""
    attribute: str = ""
    value: str = ""


class Edge(BaseModel):
    # Both ends are ids of findings: `finding` supports, conflicts with or refines `other`.
    finding: int
    relation: Relation
    other: int


class Cell(BaseModel):
    status: Literal["missing", "filled", "uncertain", "conflict"]
    # None while it is missing or in conflict.
    value: str | None = None
    # The ids of the findings about this cell, except those that another finding refines.
    evidence: list[int] = []


class Failure(BaseModel):
    what: str
    why: str
    by: str


class BoardState(BaseModel):
    """Tasks and findings are numbered from 1, in order. `table[entity][attribute]` is a cell."""

    tasks: list[Task]
    findings: list[Finding]
    edges: list[Edge]
    table: dict[str, dict[str, Cell]]
    failures: list[Failure]
