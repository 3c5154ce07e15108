"""Validates the corrected values of a fork or a rollback, which a client checks only against a schema."""

from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import StepError
from perdure.logs import logger
from perdure.messages.positions import split_path
from perdure.messages.runs import Close
from perdure.store.ledger import corrections, kinds, partitions
from perdure.store.ledger.entries import of_kind
from perdure.values import Misfit


async def validate(ctx: ActivityContext) -> Close | None:
    """Store each corrected value as its type holds it, so that every step reads the same.

    Returns the ending with which the run must fail if a value does not fit, and otherwise None.
    """
    notices = await ctx.ledger.about("notice", bodies=False)
    names = {entry.facts.partition for entry in of_kind(notices, kinds.Write) if entry.facts.given}
    for name, write in (await partitions.current(ctx.ledger, names) if names else {}).items():
        try:
            contract, given = ctx.contract(split_path(name)[0]), ctx.value(write)
            # A plain type with no default factories reads the same each time, so it need not be stored again.
            # If the value does not fit it, the step that reads it blocks the run.
            if not write.facts.given or (
                contract.declared.is_plain and not contract.declared.has_factories and not given.exact
            ):
                continue
            value = contract.correct(given)
        except StepError:
            logger.info("This worker's code can't validate the corrected value of %r.", name)
            continue
        except Misfit as error:
            [failure] = await ctx.commit(
                [ctx.new_entry(kinds.Failure(), payload=str(error), position="!failure")]
            )
            message = f"The corrected value of {name!r} does not fit its type."
            logger.warning("%s", message)
            return Close(at=ctx.input, status="failed", message=message, entry=failure.seq)
        version = (await partitions.next_versions(ctx.ledger, [name]))[name]
        schema = ctx.pipeline.schema_version(split_path(name)[0])
        await ctx.commit([corrections.replacing(write, version, schema, value)])
    return None
