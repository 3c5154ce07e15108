"""Renders a board as text for a model, within a budget of bytes. Each item takes exactly one line."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from perdure.context import parts
from perdure.context.board import Contents, plain
from perdure.definitions.board import Cell, Failure, Task

SECTIONS = ("tasks", "table", "failures", "findings")
_FOOTER_BYTES = 80
_URGENCY = {"conflict": 0, "uncertain": 1, "missing": 2, "filled": 3}


def one_line(text: str) -> str:
    return " ".join(text.split())


def failure_line(failure: Failure) -> str:
    return one_line(f"{failure.what} failed for {failure.by}: {failure.why}")


def task_line(board: Contents, task: Task) -> str:
    status = f"{task.status} by {task.by}" if task.by else task.status
    if task.status == "open" and (unmet := board.unmet(task)):
        status = f"waits for {_numbers(unmet)}"
    note = f" -- {task.note}" if task.note else ""
    return one_line(f"Task {task.id} ({status}, priority {task.priority}): {task.title}{note}")


def _numbers(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))


def _cell_line(entity: str, attribute: str, cell: Cell) -> str:
    value = f" = {cell.value}" if cell.value is not None else ""
    evidence = f" (findings {_numbers(cell.evidence)})" if cell.evidence else ""
    return one_line(f"{entity} / {attribute}: {cell.status}{value}{evidence}")


def _finding_lines(board: Contents) -> list[str]:
    links: dict[int, str] = defaultdict(str)
    for edge in board.edges:
        links[edge.finding] += f", {edge.relation} {edge.other}"
    found = []
    for each in reversed(board.findings.values()):
        standing = ", since refined" * (each.id in board.refined)
        cell = f" [{each.entity} / {each.attribute} = {each.value}]" if each.entity else ""
        head = f"Finding {each.id} (by {each.by}, confidence {each.confidence:g}{links[each.id]}{standing})"
        found.append(one_line(f'{head}: {each.claim}{cell} Source {each.source}: "{each.excerpt}"'))
    return found


def lines(board: Contents, section: str) -> list[str]:
    """Return the lines of one of the `SECTIONS`, with those that most need attention first."""
    if section == "tasks":
        ready = board.ready()
        listed = {task.id for task in ready}
        rest = [task for task in board.tasks.values() if task.id not in listed]
        rest.sort(key=lambda task: task.status == "done")
        return [task_line(board, task) for task in ready + rest]
    if section == "table":
        cells = [(entity, *item) for entity, row in board.table().items() for item in row.items()]
        return [_cell_line(*each) for each in sorted(cells, key=lambda each: _URGENCY[each[2].status])]
    if section == "failures":
        return [failure_line(failure) for failure in reversed(board.failures.values())]
    return _finding_lines(board)


def matching(found: list[str], search: str) -> list[str]:
    """Return the lines that contain `search`, ignoring case and spacing."""
    wanted = plain(search)
    return [line for line in found if wanted in plain(line)] if wanted else found


def page(found: list[str], section: str, offset: int, room: int, longest: int | None = None) -> str:
    """Join as many lines from `offset` on as fit in `room` bytes, and say how to read the rest."""
    left = room - _FOOTER_BYTES
    longest = max(min(longest or left, left), 40)
    taken: list[str] = []
    for line in found[offset:]:
        shown = parts.clip(line, longest)
        left -= parts.size(f"{shown}\n") if taken else parts.size(shown)
        if left < 0:
            break
        taken.append(shown)
    end = offset + len(taken)
    if end < len(found):
        taken.append(f'[{len(found) - end} more: read_board(section="{section}", offset={end})]')
    return "\n".join(taken) or "Nothing."


def totals(board: Contents) -> str:
    """Return one line that counts the board's tasks, cells, findings and failures."""
    tasks = Counter(task.status for task in board.tasks.values())
    cells = Counter(cell.status for row in board.table().values() for cell in row.values())

    def counted(counts: Iterable[tuple[str, int]]) -> str:
        return ", ".join(f"{count} {status}" for status, count in sorted(counts)) or "none"

    return (
        f"Tasks: {counted(tasks.items())}. Cells: {counted(cells.items())}. "
        f"Findings: {len(board.findings)}. Known failures: {len(board.failures)}."
    )


def overview(board: Contents, room: int, search: str = "") -> str:
    """Return the totals, and the first lines of each section, in `room` bytes."""
    head = totals(board)
    sections = {name: found for name in SECTIONS if (found := matching(lines(board, name), search))}
    wanted = [sum(parts.size(line) + 2 for line in found) + _FOOTER_BYTES for found in sections.values()]
    given = parts.shares(wanted, room - parts.size(head) - 20 * len(sections))
    shown = [
        f"{name.capitalize()}:\n{page(found, name, 0, share, longest=300)}"
        for (name, found), share in zip(sections.items(), given, strict=True)
        if share > _FOOTER_BYTES
    ]
    return "\n".join([head, *shown])
