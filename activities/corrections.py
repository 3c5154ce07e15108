"""Validates the corrected values of a fork or a rollback, which a client checks only against a schema."""

from perdure.activities.site import Answer, Site
from perdure.messages.calls import Close
from perdure.messages.positions import split_path
from perdure.store import corrections, partitions
from perdure.values import Misfit


async def validate(site: Site) -> Close | None:
    """Store each as its type holds it, so that every step reads the same. Or say why the run must fail."""
    notices = await site.ledger.about("notice", bodies=False)
    names = {entry.facts["partition"] for entry in notices if entry.facts.get("given")}
    for name, write in (await partitions.current(site.ledger, names) if names else {}).items():
        try:
            contract, given = site.contract(split_path(name)[0]), site.value(write)
            # Any other type reads the same each time, and a value that does not fit it blocks the run.
            if not write.facts.get("given") or (
                contract.declared.is_plain and not contract.declared.has_factories and not given.exact
            ):
                continue
            value = contract.correct(given)
        except Answer:
            continue
        except Misfit as error:
            [failure] = await site.commit([site.draft("failure", payload=str(error), position="!failure")])
            message = f"The corrected value of {name!r} does not fit its type."
            return Close(ref=site.ref, status="failed", message=message, entry=failure.seq)
        slot = (await partitions.next_versions(site.ledger, [name]))[name]
        schema = site.pipeline.schema_version(split_path(name)[0])
        await site.commit([corrections.replacing(write, slot | {"schema": schema}, value)])
    return None
