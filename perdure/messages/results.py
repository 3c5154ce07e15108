"""The messages that carry a large result to a parent workflow, a page at a time."""

from perdure.messages.plan import Message

# Escaping can double a page, and Temporal allows a payload 2 MiB.
PAGE_BYTES = 512 * 1024
# The whole result ends up in the parent's history, which Temporal limits to 50 MiB.
MAX_RESULT_BYTES = 8 * 2**20


class PageWanted(Message):
    """Asks for the page of a run's result that begins at the character `offset`."""

    workflow_id: str
    entry: int = 0
    offset: int = 0


class Page(Message):
    """Part of the result's JSON, which has `length` characters in all, or why there is none."""

    entry: int = 0
    text: str = ""
    length: int = 0
    problem: str = ""
