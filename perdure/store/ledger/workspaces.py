"""What a run's commands have changed in a VM's /workspace, as its guest reported at each snapshot."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import of_kind

# Each entry can hold 64 KiB of text.
_MOST_ENTRIES = 1000


@dataclass
class ChangedFile:
    """A file that differs from what the run found. A text is None where it is large, binary or not known."""

    path: str
    existed: bool
    was: str | None
    exists: bool = True
    now: str | None = None

    @property
    def change(self) -> str:
        return "removed" if not self.exists else "changed" if self.existed else "added"


@dataclass
class WorkspaceChanges:
    files: list[ChangedFile] = field(default_factory=list)
    # False if the guest left changes out, or some snapshot has no report.
    complete: bool = True


async def changes(ledger: Ledger, sandbox: str, upto: int) -> WorkspaceChanges:
    """Return the net changes up to an entry. Files that the run was given count as found, not as added."""
    entries = await (await ledger.history_of(upto)).select(
        "topic = $2 AND seq <= $3",
        f"vm:{sandbox}",
        upto,
        _MOST_ENTRIES + 1,
        tail="ORDER BY topic, seq LIMIT $4",
    )
    result = WorkspaceChanges(complete=len(entries) <= _MOST_ENTRIES)
    files: dict[str, ChangedFile] = {}
    given: dict[str, str | None] = {}
    known, ran = None, False
    before_park: tuple[str | None, dict[str, ChangedFile]] | None = None
    for entry in of_kind(entries, kinds.VmState):
        ran = ran or isinstance(entry.facts, kinds.CommandCompletion | kinds.MidCommand)
        if entry.facts.workspace in (None, known) and not (before_park and entry.payload):
            continue
        report: dict[str, Any] = entry.payload or {"since": None, "files": [], "more": 0}
        if before_park and report["since"] != known:
            # A guest that is parked midway makes its report after the snapshot, and so forgets that it did.
            known, files = before_park
        before_park = (known, deepcopy(files)) if isinstance(entry.facts, kinds.ParkedMidway) else None
        # Each report names the state that it starts from, so a missing one shows.
        follows = report["since"] == known if known else bool(entry.payload) or not ran
        result.complete = result.complete and follows and not report["more"]
        known = entry.facts.workspace
        for each in report["files"]:
            path = each["path"]
            if report.get("given") and path not in files:
                given[path] = each.get("text")
                continue
            file = files.setdefault(path, ChangedFile(path, each["change"] != "added", given.get(path)))
            file.exists, file.now = each["change"] != "removed", each.get("text")
    result.files = [file for _, file in sorted(files.items()) if file.existed or file.exists]
    return result
