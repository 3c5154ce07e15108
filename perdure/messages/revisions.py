"""Where Temporal keeps the revision of a tenant's grants.

Every withdrawal raises the revision in PostgreSQL, and then in the memo of a workflow that never runs.
A database that is behind that copy was restored from before a withdrawal.
"""

REVISION_WORKFLOW = "perdure.revision"
REVISION_MEMO = "revision"


def revision_id(tenant: str) -> str:
    """Return the id of the workflow that holds a tenant's revision.

    It can't clash with a run's id, since no tenant's name is empty.
    """
    return f"tenant::revision:{tenant}"
