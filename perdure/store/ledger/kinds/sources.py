"""Entries that fix what a run's sandboxes start from. They are written with `Started`, and never undone."""

from perdure.store.ledger.kinds.base import Facts


class PinnedImage(Facts, kind="image"):
    """The digest that a sandbox's image has for this run. For an archive, the payload lists its pieces."""

    sandbox: str
    # The reference as the pipeline gives it.
    image: str
    digest: str


class PinnedFiles(Facts, kind="upload"):
    """A sandbox's `files` have been stored as one tar archive. The payload lists its pieces."""

    sandbox: str
    entries: int
    bytes: int


SourceFacts = PinnedImage | PinnedFiles
