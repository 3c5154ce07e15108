"""A tenant's quotas and tool policy, applied at the time of each call."""

from perdure.activities.site import Site


async def before_model_call(site: Site) -> None:
    """Called before each attempt at a model call."""


async def before_vm(site: Site, vm: str) -> None:
    """Called before a command or a wake that may start a VM."""


async def tool_refusal(site: Site, tool: str) -> str | None:
    """Why the tenant may not call this tool or step now, if it may not."""
    return None
