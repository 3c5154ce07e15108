"""Computes a board's contents by replaying its entries in the ledger.

Each change is one `board` entry. Its facts name the change (`op`) and the format; its payload has the rest.
No entry releases the claim of an agent that has ended: the entry that ended the agent does that.
"""

import unicodedata
from collections import defaultdict
from typing import Any

from perdure.definitions.board import Board, BoardState, Cell, Edge, Failure, Finding, Task
from perdure.errors import NotFound, SetupError
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import Entry

FORMAT = 1


def topic(name: str) -> str:
    """Return the ledger topic of the named board's entries."""
    return f"board:{name}"


def plain(text: str) -> str:
    """Normalise text for comparison, ignoring case, spacing and final punctuation."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".?! ")


def settings(board: Board) -> dict[str, Any]:
    """Return the payload of a board's first entry, which lets the board be read without the app's code."""
    return {"entities": list(board.entities), "attributes": list(board.attributes), "certain": board.certain}


class Contents:
    """A board's state after some of its entries. `apply` passes each change to the method `_on_<op>`."""

    def __init__(self, name: str) -> None:
        self.name = name
        # The last entry that was applied.
        self.last: Entry | None = None
        self.opened = False
        self.certain = 0.0
        self.tasks: dict[int, Task] = {}
        self.findings: dict[int, Finding] = {}
        self.edges: list[Edge] = []
        self.refined: set[int] = set()
        # These four are keyed by `plain` text. A failed call is keyed by its hash.
        self.titles: dict[str, Task] = {}
        self.entities: dict[str, str] = {}
        self.attributes: dict[str, str] = {}
        self.failures: dict[str, Failure] = {}
        # By an agent's path: the task that it holds, and its own write once it has answered.
        self.held: dict[str, Task] = {}
        self.answers: dict[str, Entry | None] = {}
        # By an agent's path and a failure's key: the turn in which the agent was told of that failure.
        self.told: dict[tuple[str, str], int] = {}
        self._cells: dict[tuple[str, str], list[Finding]] = defaultdict(list)
        self._conflicts: dict[int, set[int]] = defaultdict(set)
        # By the path of an agent that holds a task: the items that enclose it. If one ends, so does the
        # claim.
        self._items: dict[str, list[str]] = {}

    def apply(self, entry: Entry) -> None:
        """Apply a change to the board, or the end of a step. An entry that was applied before is skipped."""
        if self.last and entry.seq <= self.last.seq:
            return
        step = entry.step or ""
        if entry.topic == "done":
            self._ended(step, entry)
        elif (change := entry.expect(kinds.BoardChange).facts).format > FORMAT:
            raise SetupError(f"The board {self.name!r} was written by a later release of Perdure.")
        else:
            self.answers.setdefault(step, None)
            getattr(self, f"_on_{change.op}")(step, **entry.payload)
        self.last = entry

    def open(self, entities: list[str], attributes: list[str], certain: float) -> None:
        self.opened, self.certain = True, certain
        self._on_table("", entities, attributes)

    def _on_open(self, by: str, **given: Any) -> None:
        if not self.opened:
            self.open(**given)

    def _on_table(self, by: str, entities: list[str], attributes: list[str]) -> None:
        for known, added in ((self.entities, entities), (self.attributes, attributes)):
            for name in added:
                known.setdefault(plain(name), name)

    def _on_tasks(self, by: str, tasks: list[dict[str, Any]]) -> None:
        for each in tasks:
            task = Task(**each)
            self.tasks[task.id] = self.titles[plain(task.title)] = task

    def _on_claim(self, by: str, task: int, items: list[str]) -> None:
        self.held[by], self._items[by] = self.tasks[task], items
        self.tasks[task].status, self.tasks[task].by = "claimed", by

    def _on_finish(self, by: str, status: Any, note: str) -> None:
        task = self.held.pop(by)
        del self._items[by]
        task.status, task.by, task.note = status, None if status == "open" else by, note
        if status == "failed":
            self._on_failure(by, plain(task.title), task.title, note)
        elif status == "done":
            self._on_mended(by, plain(task.title))

    def _on_finding(self, by: str, **given: Any) -> None:
        finding = Finding(by=by, **given)
        self.findings[finding.id] = finding
        if finding.entity:
            self._on_table(by, [finding.entity], [finding.attribute])
            self._cells[plain(finding.entity), plain(finding.attribute)].append(finding)

    def _on_edge(self, by: str, **given: Any) -> None:
        edge = Edge(**given)
        self.edges.append(edge)
        if edge.relation == "refines":
            self.refined.add(edge.other)
        elif edge.relation == "conflicts":
            self._conflicts[edge.finding].add(edge.other)
            self._conflicts[edge.other].add(edge.finding)

    def _on_failure(self, by: str, key: str, what: str, why: str) -> None:
        self.failures[key] = Failure(what=what, why=why, by=by)

    def _on_mended(self, by: str, key: str) -> None:
        self.failures.pop(key, None)

    def _on_told(self, by: str, key: str, turn: int) -> None:
        self.told.setdefault((by, key), turn)

    def _ended(self, step: str, entry: Entry) -> None:
        if step in self.answers and entry.kind == "write":
            self.answers[step] = entry
        for holder in [path for path, items in self._items.items() if step == path or step in items]:
            self._on_finish(holder, "open", f"{holder} ended without finishing it.")

    def unmet(self, task: Task) -> list[int]:
        """Return the ids of the tasks that must still be done before this one."""
        return [number for number in task.after if self.tasks[number].status != "done"]

    def ready(self) -> list[Task]:
        """Return the tasks that can be claimed, most urgent first."""
        found = [task for task in self.tasks.values() if task.status == "open" and not self.unmet(task)]
        return sorted(found, key=lambda task: -task.priority)

    def evidence(self, entity: str, attribute: str) -> list[Finding]:
        """Return the findings for a cell, without those that a later finding has refined."""
        found = self._cells.get((plain(entity), plain(attribute)), ())
        return [finding for finding in found if finding.id not in self.refined]

    def cell(self, entity: str, attribute: str) -> Cell:
        """Work out a cell's status and value from its findings."""
        found = self.evidence(entity, attribute)
        if not found:
            return Cell(status="missing")
        against = {other for each in found for other in self._conflicts.get(each.id, ())} - self.refined
        evidence = sorted({each.id for each in found} | against)
        if against or len({plain(each.value) for each in found}) > 1:
            return Cell(status="conflict", evidence=evidence)
        best = max(found, key=lambda each: each.confidence)
        sure = best.confidence >= self.certain
        return Cell(status="filled" if sure else "uncertain", value=best.value, evidence=evidence)

    def table(self) -> dict[str, dict[str, Cell]]:
        return {
            entity: {attribute: self.cell(entity, attribute) for attribute in self.attributes.values()}
            for entity in self.entities.values()
        }

    def state(self) -> BoardState:
        return BoardState(
            tasks=list(self.tasks.values()),
            findings=list(self.findings.values()),
            edges=self.edges,
            table=self.table(),
            failures=list(self.failures.values()),
        )


async def load(ledger: Ledger, name: str, known: Contents | None = None) -> Contents:
    """Return the board's current contents.

    `known` is an earlier result from the same epoch. It is updated in place, by reading only newer entries.
    """
    contents = known or Contents(name)
    last = contents.last
    entries = await ledger.about(topic(name), "done", after=last.seq - 1 if last else 0, bodies=False)
    if last and (not entries or (entries[0].seq, entries[0].at) != (last.seq, last.at)):
        # The database was restored from a backup, and no longer has the last entry that was applied.
        return await load(ledger, name)
    changes = [entry.seq for entry in entries[bool(last) :] if entry.topic != "done"]
    whole = {entry.seq: entry for entry in await ledger.numbered(changes)} if changes else {}
    for entry in entries:
        contents.apply(whole.get(entry.seq, entry))
    return contents


async def read(ledger: Ledger, name: str) -> BoardState:
    """Return the board's state for a client. Raises `NotFound` if no agent has opened the board."""
    contents = await load(ledger, name) if name.isascii() and name.isprintable() else None
    if contents is None or not contents.opened:
        raise NotFound(f"No agent of the run has begun work on a board {name[:100]!r}.")
    return contents.state()
