"""Traces a value to the calls, observations, versions and policy behind it."""

import asyncio
from typing import Any

from perdure.client.records import Explanation, Version
from perdure.definitions import Check, Evidence, Pipeline
from perdure.definitions.injected import Observation
from perdure.errors import InvalidInput, NotFound
from perdure.logs import logger
from perdure.messages.positions import partition_in, split_path
from perdure.store.ledger import Ledger, kinds, partitions
from perdure.store.ledger.entries import Entry, of_kind
from perdure.store.ledger.partitions import Write
from perdure.values import Misfit


async def _versions(ledger: Ledger, partition: str) -> list[Write]:
    versions = await partitions.history(ledger, partition) if partition.isprintable() else []
    if not versions:
        written = dict.fromkeys(
            write.facts.partition for write in await partitions.history(ledger, bodies=False)
        )
        raise NotFound(
            f"{partition[:100]!r} has not been written. These have: {', '.join(list(written)[:50])}."
        )
    return versions


async def trace(ledger: Ledger, partition: str) -> Explanation:
    """Explain a partition's live version, or its last one if all of them were rolled back."""
    versions = await _versions(ledger, partition)
    latest = next((write for write in reversed(versions) if not write.undone), versions[-1])
    numbers = [write.seq for write in await partitions.ancestry(ledger, [latest])]
    ancestry = of_kind(await ledger.numbered(numbers), kinds.Write)
    steps = {write.facts.by or write.step for write in ancestry}
    entries = [e for e in await ledger.by_steps(steps, latest.seq) if latest.undone or not e.undone]
    intents = {entry.seq: entry for entry in of_kind(entries, kinds.Intent)}
    calls = [_call(e, intents.get(e.facts.intent)) for e in of_kind(entries, kinds.Completion)]
    decisions = await _decisions(ledger, ancestry, steps, latest.seq)
    # Reads that were made again, at a rebuild or for an approval, are recorded under the step that asked.
    repeated = [
        entry
        for kind in (kinds.Observation, kinds.Recheck)
        for entry in await ledger.all_of_kind(kind, latest.seq)
    ]
    observations = [call for call in calls if call["effect"] == "read"]
    observations += [
        _call(entry, intents[entry.facts.intent])
        for entry in repeated
        if entry.facts.intent in intents and entry.hash and not entry.undone
    ]
    return Explanation(
        partition=partition,
        versions=[Version.of(write) for write in versions],
        sources=[Version.of(write) for write in ancestry if write.seq != latest.seq],
        calls=calls,
        observations=sorted(observations, key=lambda observation: observation["seq"]),
        decisions=[
            {"seq": e.seq, "at": e.at, "step": e.step, **e.stored_facts, **e.payload} for e in decisions
        ],
        policies=list(dict.fromkeys(write.facts.policy for write in ancestry)),
    )


async def _decisions(ledger: Ledger, ancestry: list[Write], steps: set[str | None], upto: int) -> list[Entry]:
    """Return the decisions on these steps' own requests, and on others that covered what they wrote."""
    written = {write.seq for write in ancestry if write.step != "input"}
    relevant = set()
    for request in await ledger.all_of_kind(kinds.Request, upto):
        covered = {version["seq"] for version in request.payload.get("partitions", {}).values()}
        if request.step in steps or covered & written:
            relevant.add(request.facts.request)
    decisions = await ledger.all_of_kind(kinds.Decision, upto)
    return [entry for entry in decisions if entry.facts.request in relevant and not entry.undone]


def _call(completion: Entry[kinds.Report], intent: Entry[kinds.Intent] | None) -> dict[str, Any]:
    call = {
        "seq": completion.seq,
        "at": completion.at,
        "step": completion.step,
        "tool": completion.facts.tool,
    }
    call |= {"effect": intent and intent.facts.effect, "arguments": intent and intent.payload}
    return call | {
        "outcome": completion.facts.outcome,
        "result": completion.payload,
        "hash": completion.hash,
    }


async def first_failure(
    ledger: Ledger, partition: str, name: str, pipeline: Pipeline | None
) -> Version | None:
    """Return the first version of a partition that the check `name` fails, or None.

    The versions are tried in order, not bisected, because one may pass after an earlier one has failed.
    """
    if pipeline is None:
        raise InvalidInput("To try a check, the app's code is needed: pass the pipeline, or --app.")
    check = pipeline.code.get(name)
    if not isinstance(check, Check):
        known = ", ".join(each for each, code in pipeline.code.items() if isinstance(code, Check)) or "none"
        raise NotFound(f"The pipeline {pipeline.name!r} has no check {name!r}. It has: {known}.")
    base, scope = split_path(partition)
    reads = pipeline.plan.steps[name].reads
    if base not in reads.values() and not check.function.wants(Evidence):
        raise InvalidInput(
            f"The check {name!r} does not read {base!r}. It reads: {', '.join(reads.values())}."
        )
    writes = await partitions.history(ledger)
    for version in await _versions(ledger, partition):
        then = await partitions.as_of(ledger, version.seq)
        values = {}
        for alias, read in reads.items():
            wanted = partition_in(pipeline.plan, read, scope)
            # For a partition that had no version at that point, its first version is used.
            write = then.get(wanted) or next((w for w in writes if w.facts.partition == wanted), None)
            if write:
                values[alias] = _typed(pipeline, read, write)
        if missing := check.function.types.keys() - check.function.defaults.keys() - values.keys():
            raise NotFound(f"The check {name!r} needs {min(missing)!r}, which was never written.")
        evidence = await _evidence(ledger, version, then) if check.function.wants(Evidence) else None
        try:
            async with asyncio.timeout(check.timeout):
                passed = await check.function.run(values, evidence)
        except (Exception, SystemExit) as error:
            logger.debug(
                "The check %s raised %s on version %d, which counts as failing.",
                name,
                type(error).__name__,
                version.facts.version,
            )
            passed = False
        # As in a run, anything but a true or false answer is a failure.
        if passed not in (True, False) or not passed:
            return Version.of(version)
    return None


def _typed(pipeline: Pipeline, name: str, write: Write) -> Any:
    try:
        migrated = pipeline.migrated(name, write.value, write.facts.schema_version)
    except Misfit as error:
        raise InvalidInput(
            f"Version {write.facts.version} of {name!r} can't be migrated: {error.__cause__!r}"
        ) from None
    try:
        return pipeline.contracts[name].restore(migrated)
    except Misfit:
        raise InvalidInput(
            f"Version {write.facts.version} of {name!r} does not fit the app's type."
        ) from None


async def _evidence(ledger: Ledger, version: Write, state: dict[str, Write]) -> Evidence:
    reads = [
        e
        for e in of_kind(await ledger.about("read"), kinds.Report)
        if e.seq < version.seq and e.facts.outcome == "ok"
    ]
    intents = {entry.seq: entry for entry in await ledger.numbered([entry.facts.intent for entry in reads])}
    writes = sorted(state.values(), key=lambda write: write.seq)
    return Evidence(
        [
            Observation(e.facts.tool, intents[e.facts.intent].payload, e.payload, e.step or "", e.at, e.seq)
            for e in reads
        ],
        [partitions.provenance(write) for write in writes],
        version.facts.policy,
        {name: content for write in writes for name, content in write.facts.workspaces.items()},
    )
