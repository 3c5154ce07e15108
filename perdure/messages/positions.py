"""Names for places in a run. Idempotency keys derive from these, so their form must never change.

path       `draft`, `draft[3]` (item 3 of an Each or Team), `draft[3]#2` (pass 2 of a Repeat or Swarm)
position   a path; `path:7` for turn 7's model call; `path:7.0` for the first tool call of that reply
           A position that starts with `!` is outside the plan, and no rollback undoes it.
"""

import re

from perdure.errors import InvalidInput
from perdure.messages.plan import Node, Plan

DEFAULT_TENANT = "default"
MAX_ID_LENGTH = 200
# The width of the column in which Temporal's SQL stores keep a workflow id.
MAX_WORKFLOW_ID_LENGTH = 255
_TENANT_PREFIX = "tenant:"
_TENANT = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")
_FRAME = re.compile(r"\[\d+\]|#\d+")


def frames(scope: str) -> list[str]:
    """Split a scope, which is what follows the step's name in a path: `[3]#2` gives `["[3]", "#2"]`."""
    return _FRAME.findall(scope)


def split_path(path: str) -> tuple[str, str]:
    """Split a path into its step's name and its scope: `draft[3]#2` gives `("draft", "[3]#2")`."""
    first = _FRAME.search(path)
    return (path[: first.start()], path[first.start() :]) if first else (path, "")


def _items(scope: str) -> list[str]:
    return [frame for frame in frames(scope) if frame.startswith("[")]


def same_item(path: str, other: str) -> bool:
    """Whether two paths could bear on each other: they are not in different items of an Each or a Team."""
    return all(a == b for a, b in zip(_items(path), _items(other), strict=False))


def partition_in(plan: Plan, name: str, scope: str) -> str:
    """Return the name of the copy of a partition that a step in `scope` sees."""
    return name + "".join(_items(scope)[: plan.partitions[name].depth])


def sandbox_in(plan: Plan, node: Node, scope: str) -> str | None:
    """Return the name of the VM of an agent in `scope`.

    Each item has its own, unless the sandbox is shared.
    """
    if node.sandbox is None or plan.sandboxes[node.sandbox].shared:
        return node.sandbox
    return node.sandbox + "".join(_items(scope))


def position_of(path: str, turn: int | None = None, index: int | None = None) -> str:
    """Return the position of a step, of its model call in `turn`, or of that turn's tool call `index`."""
    if turn is None:
        return path
    return f"{path}:{turn}" if index is None else f"{path}:{turn}.{index}"


def split_position(position: str) -> tuple[int, int | None]:
    """Return the turn and the call's index, from the position of a model call or a tool call."""
    turn, _, index = position.rpartition(":")[2].partition(".")
    return int(turn), int(index) if index else None


def check_tenant(tenant: str) -> str:
    if not _TENANT.fullmatch(tenant):
        raise InvalidInput(f"The tenant {tenant[:70]!r} must be 1 to 63 of a-z, 0-9, '_' and '-'.")
    return tenant


def workflow_id(tenant: str, run_id: str) -> str:
    """Return a run's Temporal workflow id. Raises `InvalidInput` if the tenant or the run id is malformed."""
    if not 0 < len(run_id) <= MAX_ID_LENGTH or not run_id.isprintable():
        raise InvalidInput(f"A run id must be 1 to {MAX_ID_LENGTH} printable characters.")
    if run_id.startswith(_TENANT_PREFIX):
        raise InvalidInput(f"A run id can't start with {_TENANT_PREFIX!r}, which marks other tenants' runs.")
    return run_id if check_tenant(tenant) == DEFAULT_TENANT else f"{_TENANT_PREFIX}{tenant}:{run_id}"


def check_new_id(tenant: str, run_id: str) -> None:
    """Raise `InvalidInput` if a new run's workflow id would be too long for Temporal.

    Existing runs are not checked, so one that release 0.1.0 stored with a longer id still opens.
    """
    excess = len(workflow_id(tenant, run_id)) - MAX_WORKFLOW_ID_LENGTH
    if excess > 0:
        raise InvalidInput(
            f"The run id has {len(run_id)} characters, and the tenant {tenant!r} has room for "
            f"{len(run_id) - excess}: the two share a Temporal workflow id of {MAX_WORKFLOW_ID_LENGTH}."
        )


def split_workflow_id(text: str) -> tuple[str, str]:
    """Return the tenant and run id that a workflow id stands for."""
    tenant, run_id = DEFAULT_TENANT, text
    if text.startswith(_TENANT_PREFIX):
        tenant, _, run_id = text.removeprefix(_TENANT_PREFIX).partition(":")
    if workflow_id(tenant, run_id) != text:
        raise InvalidInput("Runs of the default tenant take no 'tenant:' prefix.")
    return tenant, run_id
