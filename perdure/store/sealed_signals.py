"""Encrypts a signal's body, so that Temporal may hold it for as long as PostgreSQL is down.

The key can't depend on the tenant's salt, which is in the database. The body is bound to its run instead.
"""

import base64
import json
from contextlib import suppress

from blake3 import blake3

from perdure.errors import InvalidInput, SetupError
from perdure.store import keys
from perdure.values import Stored

# In base64 this stays under Temporal's limit of 2 MB for one payload.
MOST_BYTES = 1_400_000


def _vault(key: bytes, tenant: str) -> keys.Vault:
    return keys.Vault(blake3(f"signals:{tenant}".encode(), key=key).digest())


def seal(master: str, tenant: str, run_id: str, body: Stored) -> str | None:
    """Return the body encrypted, or None if it is too large for Temporal."""
    sealed = _vault(keys.master_key(master).all[0], tenant).seal(run_id, json.dumps([body.data, body.exact]))
    return base64.b64encode(sealed).decode() if len(sealed) <= MOST_BYTES else None


def unseal(master: str | None, tenant: str, run_id: str, sealed: str) -> Stored:
    """Return what `seal` was given. Raises `InvalidInput` if this master key did not seal it for this run."""
    with suppress(SetupError):
        for key in keys.master_key(master).all:
            with suppress(SetupError, ValueError):
                return Stored(*json.loads(_vault(key, tenant).open(run_id, base64.b64decode(sealed))))
    raise InvalidInput(
        "The signal was encrypted during a database outage, and this worker's PERDURE_MASTER_KEY does "
        "not open it. Set the sender's key, and send the signal again from the workflow's history."
    )
