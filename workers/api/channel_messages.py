"""Writes and sends the messages that tell people of a request, by Slack, Teams or email."""

from typing import Any

from perdure.client import Request
from perdure.client.channels import open_channel
from perdure.workers.cli.terminal import one_line, printable

_LONGEST_VALUE, _MOST_VALUES = 200, 10
_HEADINGS = {"request.reminded": "Reminder: ", "request.escalated": "Escalated: "}
_ASKS = {
    "approval": "Approval needed",
    "check_failed": "A check failed",
    "conflict": "Records disagree",
    "in_doubt": "Did this happen?",
    "undo_failed": "An undo failed",
    "question": "An agent has a question",
    "stand_in": "A result is needed",
}


def about_request(event: str, request: Request, details: bool) -> tuple[str, list[str]]:
    """Return a message's title and lines. Without `details` they hold only names, like a webhook's.

    The title has nothing that a user or a model wrote. Such text is kept to one line, after a label, so that
    it can't pass for a line of Perdure's own.
    """
    subject = request.tool or request.step or request.pipeline
    title = f"{_HEADINGS.get(event, '')}{_ASKS.get(request.kind, 'Decision needed')} ({subject})"
    lines = [f"Run: {one_line(request.run)}", f"Pipeline: {request.pipeline}"]
    if request.replaces:
        lines.append("It was edited, so earlier approvals no longer count.")
    if request.quorum > 1:
        lines.append(f"Approvals so far: {len(request.votes)} of {request.quorum}")
    if request.expires_at:
        lines.append(f"Expires: {request.expires_at:%d %b %Y, %H:%M} UTC")
    if details:
        arguments = request.arguments if isinstance(request.arguments, dict) else {}
        shown = {"why": request.why} if request.why and request.kind != "question" else {}
        values = [*shown.items(), *arguments.items()]
        lines += [
            f"> {one_line(name, 50)}: {one_line(value, _LONGEST_VALUE)}"
            for name, value in values[:_MOST_VALUES]
        ]
        lines += ["There is more. Read all of it before you decide."] * (len(values) > _MOST_VALUES)
    return title, lines


def about_ending(run: str, pipeline: str, status: str) -> tuple[str, list[str]]:
    return f"A run of {pipeline} has ended: {status}", [f"Run: {one_line(run)}"]


def send(address: str, title: str, lines: list[str], link: str) -> str | None:
    """Send a message, and return why that failed, or None. It blocks, so call it in a thread."""
    import apprise
    from apprise.conversion import text_to_markdown

    service, plugin = open_channel(address)
    lines = [printable(line) for line in lines]
    if service == "teams":
        # A card's text is Markdown. Escaping all of it would break the link.
        body, body_format = (
            "\n\n".join([*map(text_to_markdown, lines), f"[Open in Perdure]({link})"]),
            "markdown",
        )
    else:
        body, body_format = "\n".join([*lines, "", link]), "text"
    sender: Any = apprise.Apprise([plugin])
    # What apprise logs can quote the address, so only the fact of the failure is kept.
    return (
        None if sender.notify(body, title, body_format=body_format) else f"{service} did not take the message"
    )
