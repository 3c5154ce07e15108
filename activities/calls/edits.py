"""Validates an approver's edit with the app's own types and constraints, before anything is recorded."""

from typing import Any

from perdure.activities.calls import constraints
from perdure.activities.core import extensions
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import StepError
from perdure.activities.usercode import calling
from perdure.definitions import Action, Step
from perdure.definitions.files import holds_files
from perdure.errors import Conflict, InvalidInput
from perdure.store.ledger import files, kinds
from perdure.store.ledger.entries import Entry
from perdure.store.ledger.voting import Edited
from perdure.values import Contract, Misfit, Stored, capture, fields


async def validated(ctx: ActivityContext, request: Entry[kinds.Request], edits: Stored) -> Edited | None:
    """Apply edits to the request's arguments. `ctx` is the step that asked. None if they change nothing."""
    shown = request.value_in("arguments")
    wanted = by_path(request, edits.whole())
    action: Action | None
    values: dict[str, Stored] = {}
    try:
        if ctx.node.kind == "agent":
            action = await _tool(ctx, request)
            arguments, as_typed = await _applied(ctx, action.arguments, shown, wanted)
        else:
            action = ctx.code(Step) if ctx.node.kind == "step" else None
            values, as_typed = await _edited_partitions(ctx, shown, wanted)
            arguments = Stored.joined(shown.parts() | values)
        if arguments.for_approver().same(shown):
            return None
        if action and (
            breach := await constraints.broken(ctx, action, calling.values_of(ctx, action, arguments))
        ):
            raise InvalidInput(f"The edit {breach.text}")
        versions = {alias: ctx.pipeline.schema_version(ctx.node.reads[alias]) for alias in values}
    except StepError as error:
        raise Conflict(f"The edit can't be checked now. {error.outcome.message}") from None
    now = arguments.for_approver()
    changes = [
        {"field": path, "was": fields.value_at(shown.data, path), "now": fields.value_at(now.data, path)}
        for path in wanted
    ]
    return Edited(
        now,
        [each for each in request.facts.editable if any(fields.is_within(path, each) for path in wanted)],
        [change for change in changes if change["was"] != change["now"]] or changes,
        {ctx.partition(ctx.node.reads[alias]): (value, versions[alias]) for alias, value in values.items()},
        as_typed,
    )


def by_path(request: Entry[kinds.Request], edits: dict[str, Any]) -> dict[str, Any]:
    """Return the edits under the full paths of their fields, refusing any field that is not editable."""
    editable, shown = request.facts.editable, request.payload["arguments"]

    def may_edit(path: str) -> bool:
        return fields.value_at(shown, path) is not ... and any(
            fields.is_within(path, each) for each in editable
        )

    found: dict[str, Any] = {}
    for name, value in edits.items():
        paths = fields.candidates(name, shown, may_edit)
        if len(paths) != 1:
            raise InvalidInput(f"{name[:100]!a} can't be edited. These can: {', '.join(editable)}.")
        [path] = paths
        if any(fields.is_within(path, other) or fields.is_within(other, path) for other in found):
            raise InvalidInput(f"{name[:100]!a} is edited twice.")
        found[path] = value
    return found


async def _tool(ctx: ActivityContext, request: Entry[kinds.Request]) -> Action:
    if (tool := await extensions.tool_of(ctx, request)) is None:
        name = request.facts.tool
        raise Conflict(f"The edit can't be checked, because {ctx.name} no longer has the tool {name}.")
    return tool


async def _edited_partitions(
    ctx: ActivityContext, shown: Stored, wanted: dict[str, Any]
) -> tuple[dict[str, Stored], bool]:
    """Return each edited partition's new value by the step's name for it, and whether all are as typed."""
    values, as_typed = {}, True
    for alias, old in shown.parts().items():
        own = {
            path.partition(".")[2]: value for path, value in wanted.items() if fields.is_within(path, alias)
        }
        if own:
            values[alias], exact = await _applied(ctx, ctx.contract(ctx.node.reads[alias]), old, own)
            as_typed = as_typed and exact
    return values, as_typed


async def _applied(
    ctx: ActivityContext, contract: Contract, old: Stored, edits: dict[str, Any]
) -> tuple[Stored, bool]:
    """Return a value with some fields replaced, and whether it is just what was typed.

    "" is the whole value.
    """
    data = whole = old.whole()
    for path, value in edits.items():
        data = fields.replaced(data, path, value) if path else value
    try:
        if "" not in edits and not contract.correct(capture(whole)).for_approver().same(old):
            raise Conflict("This value can't be edited, because its other fields would not stay as they are.")
        typed, checked = contract.correct(capture(data)), contract.admit(capture(data))
    except Misfit as error:
        raise InvalidInput(f"The edit does not fit: {error}.") from None
    if holds_files(contract):
        await files.require(ctx.runtime.database, ctx.tenant, typed.data, ctx.ledger)
    # A validator that normalises, or works one field out from others, must see the edit. One that converts,
    # as from dollars to cents, has run already: the approver reads and types what it made.
    if not typed.same(checked) and _is_settled(contract, checked):
        return checked, False
    return typed, True


def _is_settled(contract: Contract, value: Stored) -> bool:
    """Whether validating the value once more would leave it as it is."""
    try:
        return contract.admit(capture(value.whole())).same(value)
    except Misfit:
        return False
