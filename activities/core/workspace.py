"""What agent workers and VM workers both need to know of a VM's entries in the ledger."""

from perdure.activities.core.context import ActivityContext
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, of_kind

STALE_CALL = (
    "Not run: your VM was rewound after you asked for this. Read the notice below, then decide again."
)


def topic(sandbox: str) -> str:
    """The topic of the entries that record a VM's state."""
    return f"vm:{sandbox}"


def files_position(path: str, turn: int | None) -> str:
    """The position that lists the files to copy into the VM (`turn` is None), or out after an answer."""
    return f"{path}:files" if turn is None else f"{path}:files.{turn}"


async def rewound_since(ctx: ActivityContext, frame: Entry[kinds.Frame]) -> bool:
    """Whether the agent's VM was rewound after this prompt, undoing commands that the model relied on."""
    if not ctx.sandbox:
        return False
    notices = await ctx.ledger.about("notice", after=frame.facts.upto, bodies=False)
    return any(entry.facts.sandbox == ctx.sandbox for entry in of_kind(notices, kinds.Rewound))
