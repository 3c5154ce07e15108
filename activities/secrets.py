"""The credentials that a tenant's calls may use."""

import os

from perdure.activities.runtime import Runtime
from perdure.messages.positions import DEFAULT_TENANT

_PREFIX = "PERDURE_SECRET_"


async def load(runtime: Runtime, tenant: str) -> dict[str, str]:
    """Read for each call, so that a change holds at once. The environment serves the default tenant."""
    if tenant != DEFAULT_TENANT:
        return {}
    return {
        name.removeprefix(_PREFIX): value for name, value in os.environ.items() if name.startswith(_PREFIX)
    }
