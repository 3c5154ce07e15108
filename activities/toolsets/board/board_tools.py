"""The tools with which agents read and change a board."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints

from perdure.activities.calls.builtin_tool import builtin
from perdure.activities.calls.requested import RequestedCall
from perdure.activities.core.stops import Handled
from perdure.activities.toolsets.board.board_changes import Changes, board_of, commit, current
from perdure.context import board_text, parts
from perdure.context.board import Contents, plain
from perdure.definitions.board import Edge, Relation, Task
from perdure.errors import ToolError
from perdure.messages.positions import frames

MAX_CELLS = 50_000
_SMALLEST_PAGE, _LARGEST_PAGE = 400, 12_000
_INSIST = "If you have reason to think that it will work now, ask again."

Label = Annotated[str, StringConstraints(strip_whitespace=True, max_length=300)]
Title = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
Text = Annotated[str, StringConstraints(min_length=1, max_length=2000)]


class NewTask(BaseModel):
    title: Title
    priority: int = 0
    after: list[int | str] = Field(default=[], description="Numbers or titles of tasks to be done first.")


class Link(BaseModel):
    relation: Relation
    other: int


@builtin
async def add_tasks(call: RequestedCall, tasks: Annotated[list[NewTask], Field(max_length=200)]) -> Handled:
    """Put tasks on the board. A higher priority is claimed sooner. A repeated title adds nothing."""

    def decide(changes: Changes) -> str:
        board = changes.contents
        numbers = {key: task.id for key, task in board.titles.items()}
        added: list[dict[str, Any]] = []
        said = []
        for task in tasks:
            key = plain(task.title)
            if key in board.titles:
                said.append(f"Already there: {board_text.task_line(board, board.titles[key])}")
            elif key in numbers:
                said.append(f"Already there: task {numbers[key]}.")
            elif warning := changes.warning(key):
                said.append(f"Not added: {warning} {_INSIST}")
            else:
                after = [_earlier_task(each, numbers) for each in task.after]
                numbers[key] = len(numbers) + 1
                added.append(task.model_dump() | {"id": numbers[key], "after": after})
                said.append(f"Added task {numbers[key]}.")
        if added:
            changes.add("tasks", tasks=added)
        return "\n".join(said) or "You gave no tasks."

    return await commit(call, decide)


def _earlier_task(named: int | str, numbers: dict[str, int]) -> int:
    """The number of a task to wait for. It must be an earlier one, so that there are no cycles."""
    number = named if isinstance(named, int) else numbers.get(plain(named), 0)
    if not 0 < number <= len(numbers):
        raise ToolError(f"No task was added: {named!r} is neither on the board nor earlier in your list.")
    return number


@builtin
async def claim_task(call: RequestedCall, task: int = 0) -> Handled:
    """Take a task for yourself alone: by default the most urgent that is ready."""
    ctx = call.ctx

    def decide(changes: Changes) -> str:
        board = changes.contents
        if held := board.held.get(ctx.path):
            raise ToolError(f"You hold task {held.id} ({held.title}). Call finish_task first.")
        chosen = _claimable(board, task) if task else next(iter(board.ready()), None)
        if chosen is None:
            waiting = sum(each.status == "open" for each in board.tasks.values())
            return f"No task is ready. Others hold {len(board.held)}, and {waiting} wait for other tasks."
        warning = changes.warning(plain(chosen.title))
        if warning and chosen.status == "failed":
            return f"Not claimed: {warning} {_INSIST}"
        own = frames(ctx.scope)
        items = [name + "".join(own[: depth + 1]) for depth, name in enumerate(ctx.node.within)]
        changes.add("claim", task=chosen.id, items=items)
        said = [f"You hold task {chosen.id}: {board_text.one_line(chosen.title)}"]
        said += [f"Take care: {warning}"] * bool(warning)
        said += [f"Earlier: {board_text.one_line(chosen.note)}"] * bool(chosen.note)
        said += [parts.clip(board_text.task_line(board, board.tasks[n]), 500) for n in chosen.after]
        return "\n".join(said)

    return await commit(call, decide)


def _claimable(board: Contents, number: int) -> Task:
    task = board.tasks.get(number)
    if task is None:
        raise ToolError(f"There is no task {number}. The board has {len(board.tasks)}.")
    if task.status in ("claimed", "done") or board.unmet(task):
        raise ToolError(f"It can't be claimed. {board_text.task_line(board, task)}")
    return task


@builtin
async def finish_task(
    call: RequestedCall, note: Text, outcome: Literal["done", "failed", "released"] = "done"
) -> Handled:
    """End the task that you hold. `note` is its result, or why it failed or is left to others."""

    def decide(changes: Changes) -> str:
        task = changes.contents.held.get(call.ctx.path)
        if task is None:
            raise ToolError("You hold no task. Call claim_task first.")
        changes.add("finish", status="open" if outcome == "released" else outcome, note=note)
        return f"Task {task.id} is {outcome}."

    return await commit(call, decide)


@builtin
async def add_finding(
    call: RequestedCall,
    claim: Text,
    source: Title,
    excerpt: Text,
    confidence: Annotated[float, Field(ge=0, le=1)],
    entity: Label = "",
    attribute: Label = "",
    value: Label = "",
    links: Annotated[tuple[Link, ...], Field(max_length=50)] = (),
) -> Handled:
    """Record what a source says, quoting it. With entity, attribute and value, it fills a table cell."""
    if any((entity, attribute, value)) and not all((entity, attribute, value)):
        raise ToolError("To fill a cell, give entity, attribute and value together.")
    given = {"claim": claim, "source": source, "excerpt": excerpt, "confidence": confidence}
    given |= {"entity": entity, "attribute": attribute, "value": value}

    def decide(changes: Changes) -> str:
        board = changes.contents
        _check_size(board, [entity] * bool(entity), [attribute] * bool(attribute))
        number = len(board.findings) + 1
        changes.add("finding", id=number, **given)
        for link in links:
            _check_finding(board, link.other)
            changes.add("edge", finding=number, **link.model_dump())
        refined = {link.other for link in links if link.relation == "refines"}
        against = [
            f"finding {each.id} ({each.source}) says {each.value!r}"
            for each in board.evidence(entity, attribute)
            if plain(each.value) != plain(value) and each.id not in refined
        ]
        conflict = f" The cell is in conflict until the wrong one is refined: {'; '.join(against[:5])}."
        return f"Added finding {number}." + conflict * bool(against)

    return await commit(call, decide)


def _check_finding(board: Contents, number: int) -> None:
    if number not in board.findings:
        raise ToolError(f"There is no finding {number}. The board has {len(board.findings)}.")


@builtin
async def link_findings(call: RequestedCall, finding: int, relation: Relation, other: int) -> Handled:
    """Relate two findings. One that refines another replaces it in the table, which settles a conflict."""

    def decide(changes: Changes) -> str:
        board, edge = changes.contents, Edge(finding=finding, relation=relation, other=other)
        _check_finding(board, finding)
        _check_finding(board, other)
        if finding == other:
            raise ToolError("Name two different findings.")
        if edge in board.edges:
            return "They are linked already."
        if finding in board.refined:
            raise ToolError(f"Finding {finding} was itself refined. Add a new finding instead.")
        changes.add("edge", **edge.model_dump())
        return f"Finding {finding} {relation} {other}."

    return await commit(call, decide)


@builtin
async def extend_table(
    call: RequestedCall, entities: tuple[Title, ...] = (), attributes: tuple[Title, ...] = ()
) -> Handled:
    """Add rows (entities) or columns (attributes) to the table, so that their cells show as missing."""

    def decide(changes: Changes) -> str:
        rows, columns = _check_size(changes.contents, list(entities), list(attributes))
        changes.add("table", entities=list(entities), attributes=list(attributes))
        return f"The table has {rows} entities and {columns} attributes."

    return await commit(call, decide)


def _check_size(board: Contents, entities: list[str], attributes: list[str]) -> tuple[int, int]:
    rows = len(board.entities.keys() | map(plain, entities))
    columns = len(board.attributes.keys() | map(plain, attributes))
    if max(rows, 1) * max(columns, 1) > MAX_CELLS:
        raise ToolError(f"The table would have {rows} by {columns} cells, and the limit is {MAX_CELLS}.")
    return rows, columns


@builtin
async def add_failure(call: RequestedCall, what: Title, why: Text) -> Handled:
    """Record an approach that failed, so that others don't repeat it."""

    def decide(changes: Changes) -> str:
        changes.add("failure", key=plain(what), what=what, why=why)
        return "Recorded."

    return await commit(call, decide)


@builtin
async def read_board(
    call: RequestedCall,
    section: Literal["all", "tasks", "table", "findings", "failures"] = "all",
    search: Label = "",
    offset: Annotated[int, Field(ge=0)] = 0,
) -> Handled:
    """See the board as it stands, or one section from a line offset. `search` keeps the lines with a text."""
    ctx = call.ctx
    room = min(max((await call.context_limits()).room // 3, _SMALLEST_PAGE), _LARGEST_PAGE)
    board = await current(ctx, board_of(ctx))
    if section == "all":
        return await call.complete(board_text.overview(board, room, search))
    found = board_text.matching(board_text.lines(board, section), search)
    return await call.complete(board_text.page(found, section, offset, room))


# `alone`, so that the calls of one reply take effect in the order given.
TOOLS = [
    replace(tool, alone=True)
    for tool in (
        add_tasks, claim_task, finish_task, add_finding, link_findings, extend_table, add_failure, read_board,
    )
]  # fmt: skip
