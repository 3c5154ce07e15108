"""What the console calls Perdure's statuses and kinds, for people who have never read its manual."""

from typing import Any

from perdure.client import Effect, Request
from perdure.messages.positions import frames, split_path
from perdure.workers.console.formats import label, stale

KINDS = {
    "approval": "Approval",
    "check_failed": "Failed check",
    "conflict": "Records disagree",
    "in_doubt": "Did this happen?",
    "undo_failed": "Failed undo",
    "question": "Question",
    "stand_in": "Stand-in result",
}
_STATUSES = {
    "in_doubt": "May have happened",
    "skipped": "Not run",
    "pending": "Not yet run",
    "waived": "Failed, waived",
}
_APPROVED = {"check_failed": "Waived", "conflict": "Went on"}
_REJECTED = {
    "in_doubt": "Did not happen",
    "undo_failed": "Written off",
    "question": "Declined",
    "stand_in": "Declined",
}
_UNDOS = {
    "owed": ("warn", "Still stands; its undo is on its way"),
    "in_doubt": ("warn", "Its undo has begun, and is not confirmed"),
    "failed": ("bad", "Still stands; its undo failed"),
    "done": ("info", "Undone"),
    "written_off": ("bad", "Still stands; written off"),
    "impossible": ("bad", "Still stands; it can't be undone"),
}


def status_words(status: str) -> str:
    return _STATUSES.get(status) or label(status)


def _step_words(path: str) -> str:
    """Turn a path such as `draft[3]#0` into `draft (item 4, pass 1)`."""
    name, scope = split_path(path)
    places = [
        f"{'pass' if '#' in frame else 'item'} {int(frame.strip('[]#')) + 1}" for frame in frames(scope)
    ]
    return f"{name} ({', '.join(places)})" if places else name


def title(request: Request) -> str:
    subject = request.tool or _step_words(request.step or request.kind)
    name = label(subject.removeprefix("undo ") if request.kind == "undo_failed" else subject)
    return {
        "check_failed": f"Check failed: {name}",
        "in_doubt": f"Did this happen? {name}",
        "undo_failed": f"Undo failed: {name}",
        "conflict": f"Records disagree: {name}",
        "question": f"Question from {request.step}",
        "stand_in": f"Stand-in result: {name}",
    }.get(request.kind, name)


def answer_words(said: str, kind: str) -> str:
    """Return the verb for an answer, as in "Waived by Ada"."""
    return {"approved": _APPROVED, "rejected": _REJECTED}.get(said, {}).get(kind) or label(
        said.replace("resolved", "answered")
    )


def standing(request: Request) -> tuple[str, str]:
    """Return the tone and the words for where a request stands."""
    if request.status == "open":
        votes = f"{len(request.votes)} of {request.quorum} approvals"
        return "warn", votes if request.quorum > 1 else "Awaiting decision"
    if request.status == "void":
        return "quiet", "Replaced by an edit" if any(
            each.said == "edited" for each in request.answers
        ) else "Withdrawn"
    if request.withdrawn:
        return "quiet", "No longer holds"
    if request.status == "approved" and request.kind == "approval":
        return "info", "Approved, not yet acted on"
    said = "approved" if request.status == "used" else request.status
    tones = {"approved": "good" if request.kind == "approval" else "warn", "resolved": "info"}
    return tones.get(said, "bad"), answer_words(said, request.kind)


def flags(request: Request) -> list[tuple[str, str]]:
    """Return the tone and the words for each thing that an approver should know before deciding."""
    raised = {
        ("fork", "Rehearsal"): request.rehearsal,
        ("bad", "Repeat"): request.repeats,
        ("bad", "Done before a rollback"): request.rolled_back,
        ("warn", "Check waived"): request.waived,
        ("warn", "Edited"): request.edits,
        ("warn", "Changed"): request.changes,
        ("warn", "Compressed"): request.compressed,
        ("warn", "Stale"): request.status == "open" and stale(request.observations),
        ("info", "Escalated"): request.escalated,
    }
    return [flag for flag, applies in raised.items() if applies]


def fate(effect: Effect) -> tuple[str, str]:
    """Return the tone and the words for what has become of an effect."""
    if effect.status == "not_happened":
        return "quiet", "Did not happen"
    if effect.status == "in_doubt":
        return "warn", "Not confirmed; it may have happened"
    if effect.undo:
        return _UNDOS.get(effect.undo, ("warn", label(effect.undo)))
    return ("bad", "Happened, and still stands") if effect.rolled_back else ("good", "Happened")


FILTERS: dict[str, Any] = {
    "status_words": status_words,
    "title_words": title,
    "answer_words": answer_words,
    "standing": standing,
    "fate": fate,
    "flags": flags,
}
