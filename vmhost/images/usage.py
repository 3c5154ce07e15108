"""Keeps hosts that use a bundle, and hosts that delete one, out of each other's way. Every call blocks.

    usage/ID/used           rewritten by each host that uses the bundle
    usage/ID/deleting-HEX   there while a host is deleting it

The store has no locks. Each side writes its own object first, and then looks for the other's, so at least
one of them sees the other and gives way.
"""

import contextlib
import secrets
from collections.abc import Iterator

from perdure.vmhost.snapshots.objects import Objects

USAGE = "usage"
# How long a host goes on using a bundle before it says so again.
RENEW_SECONDS = 600
_USED = "used"


def announce(store: Objects, bundle_id: str) -> bool:
    """Record a use. False if the bundle is being deleted, so that no new VM may start from it."""
    store.put(f"{USAGE}/{bundle_id}/{_USED}", b"")
    return not any("/deleting-" in item.name for item in store.under(f"{USAGE}/{bundle_id}"))


@contextlib.contextmanager
def deleting(store: Objects, bundle_id: str, cutoff: float) -> Iterator[bool]:
    """Yield whether the bundle may be deleted within the block: no host has used it since `cutoff`."""
    folder = f"{USAGE}/{bundle_id}"
    own = f"{folder}/deleting-{secrets.token_hex(8)}"
    store.put(own, b"")
    try:
        records = [item for item in store.under(folder) if item.name != own]
        unused = all(item.modified <= cutoff for item in records)
        yield unused
        for item in records if unused else ():
            store.delete(item.name)
    finally:
        store.delete(own)
