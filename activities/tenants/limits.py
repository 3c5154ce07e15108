"""A tenant's quotas and tool policy, applied at the time of each call."""

import asyncio
from fnmatch import fnmatchcase
from typing import NoReturn

from temporalio import activity

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import StepBlocked, try_again
from perdure.activities.tenants import grants, secrets, vm_waits
from perdure.definitions import Step
from perdure.logs import logger
from perdure.store.database import Erased
from perdure.store.tenants import quotas
from perdure.store.tenants.tenants import Limits

# A wait this short is spent in the activity, which costs less than a timer and two ledger entries.
_SHORT_WAIT = 1.0
_LONGEST_VM_PAUSE = 15


async def before_model_call(ctx: ActivityContext, key_variable: str | None) -> None:
    """Apply the tenant's limits to an attempt at a model call. Waits briefly, or blocks the run.

    `key_variable` is None for a hosted agent, whose framework has the key.
    """
    tenant, limits = ctx.tenant, await _limits(ctx)
    if limits.own_model_key:
        if key_variable is None:
            raise StepBlocked(
                f"The tenant {tenant!r} must use a model key of its own, but {ctx.path} is hosted, "
                "and its model has the app's key."
            )
        # The key is looked up before the intent, so that waiting for one uses up no attempts.
        await secrets.model_key(ctx.runtime, tenant, key_variable)
    if limits.tokens_per_day is not None and (wait := await quotas.token_wait(ctx.runtime.database, tenant)):
        raise StepBlocked(
            f"The tenant {tenant!r} has spent its {limits.tokens_per_day} tokens for today. "
            "The run goes on at 00:00 UTC, or when the limit is raised.",
            wait,
        )
    if limits.requests_per_minute is not None:
        wait = await quotas.request_wait(ctx.ledger, ctx.position, _SHORT_WAIT)
        if wait > _SHORT_WAIT:
            raise StepBlocked(
                f"The tenant {tenant!r} is at its limit of {limits.requests_per_minute} model requests "
                "a minute. This one waits for its turn.",
                wait,
            )
        await asyncio.sleep(wait)


async def before_vm(ctx: ActivityContext, vm: str) -> bool:
    """Claim one of the tenant's running VMs, for a command or a wake.

    At the limit, a command is retried until there is room. For a wake, this returns False.
    """
    tenant, most = ctx.tenant, (await grants.of(ctx.runtime, ctx.tenant)).limits.vms
    if most is None or await quotas.claim_vm(ctx.runtime.database, tenant, vm, most):
        if most is not None or activity.info().attempt > 1:
            await vm_waits.say(ctx, None)
        return True
    if ctx.turn is None:
        # Waking ahead of a command only saves time. The command will ask again.
        logger.info("The tenant is at its limit of running VMs, so the VM is not woken ahead of need.")
        return False
    return await _hold_vm(ctx, f"The tenant {tenant!r} is at its limit of {most} running VMs.")


async def tool_refusal(ctx: ActivityContext, tool: str) -> str | None:
    """Why the tenant may not call this tool or step now, if it may not."""
    limits = await _limits(ctx)
    if limits.allow_tools is None and not limits.deny_tools:
        return None
    # A pure step is the app's own computation and touches nothing outside, so no tool policy applies to it.
    node = ctx.plan.steps.get(ctx.name)
    if node and node.kind == "step" and ctx.code(Step).effect == "pure":
        return None
    allowed = limits.allow_tools is None or _matches(tool, limits.allow_tools)
    if allowed and not _matches(tool, limits.deny_tools):
        return None
    return f"Not run: the tool policy of the tenant {ctx.tenant!r} forbids {tool}."


async def retry_refusal(ctx: ActivityContext, tool: str, changes_world: bool) -> str | None:
    """As `tool_refusal`, for a further attempt. An effect may have happened, so it is held, not refused."""
    # Forbidding a tool must not keep what it has already done from being undone.
    if tool.startswith("undo "):
        return None
    refusal = await tool_refusal(ctx, tool)
    if refusal and changes_world:
        raise StepBlocked(
            f"The tool policy of the tenant {ctx.tenant!r} now forbids {tool}, which was begun and is "
            "not settled. Allow it, or cancel the run and resolve the call."
        )
    return refusal


def _matches(tool: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)


async def _limits(ctx: ActivityContext) -> Limits:
    """The tenant's limits. Raises if the tenant was erased, or its grants were restored from a backup."""
    granted = await grants.of(ctx.runtime, ctx.tenant)
    if granted.stored.erased:
        raise Erased("The tenant was erased.")
    if granted.restored and ctx.input.sandbox:
        await _hold_vm(ctx, grants.restore_notice(ctx.tenant))
    if granted.restored:
        raise StepBlocked(grants.restore_notice(ctx.tenant))
    # A wrong master key must show before an intent, or it would leave the call in doubt.
    await grants.secrets(ctx.runtime, ctx.tenant)
    return granted.limits


async def _hold_vm(ctx: ActivityContext, reason: str) -> NoReturn:
    """Record why a VM call waits, and have Temporal retry it: no signal says when it can go on."""
    await vm_waits.say(ctx, reason)
    raise try_again(reason, min(activity.info().attempt, _LONGEST_VM_PAUSE))
