"""Traces a value to the calls, observations, versions and policy behind it."""

import asyncio
from collections.abc import Collection
from typing import Any

from perdure.client.records import Explanation, Version
from perdure.definitions import Check, Evidence, Pipeline
from perdure.definitions.injected import Observation
from perdure.errors import InvalidInput, NotFound
from perdure.logs import logger
from perdure.messages.plan import Plan
from perdure.messages.positions import partition_in, same_item, split_path
from perdure.store.ledger import Ledger, effects, kinds, partitions
from perdure.store.ledger.entries import RUN, Entry, of_kind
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
    then = await ledger.history_of(latest.seq)
    entries = await then.by_steps(steps, latest.seq)
    intents = {entry.seq: entry for entry in of_kind(entries, kinds.Intent)}
    calls = [_call(e, intents.get(e.facts.intent)) for e in of_kind(entries, kinds.Completion)]
    acted = {intent.step or "" for intent in intents.values() if intent.topic == "effect"}
    written = {write.seq for write in ancestry if write.step != "input"}
    decisions = await _decisions(then, steps, acted, written, latest.seq)
    # An effect of these steps that an earlier rollback left standing is part of what really happened.
    standing = [
        each
        for each in await effects.rolled_back(ledger)
        if each.intent.step in steps and each.intent.seq < latest.seq and each.intent.seq not in intents
    ]
    for effect in standing:
        own = {effect.intent.step or ""}
        decisions |= await _decisions(
            await ledger.history_of(effect.intent.seq), own, own, set(), effect.intent.seq
        )
    # Reads that were made again, at a rebuild or for an approval, are recorded under the step that asked.
    repeated = [
        entry
        for kind in (kinds.Observation, kinds.Recheck)
        for entry in await then.all_of_kind(kind, latest.seq)
    ]
    observations = [call for call in calls if call["effect"] == "read"]
    observations += [
        _call(entry, intents[entry.facts.intent])
        for entry in repeated
        if entry.facts.intent in intents and entry.hash
    ]
    return Explanation(
        partition=partition,
        versions=[Version.of(write) for write in versions],
        sources=[Version.of(write) for write in ancestry if write.seq != latest.seq],
        calls=sorted([*calls, *map(_standing_call, standing)], key=lambda call: call["seq"]),
        observations=sorted(observations, key=lambda observation: observation["seq"]),
        decisions=[decisions[seq] for seq in sorted(decisions)],
        policies=list(dict.fromkeys(write.facts.policy for write in ancestry)),
    )


async def _decisions(
    ledger: Ledger, steps: Collection[str | None], acted: set[str], written: set[int], upto: int
) -> dict[int, dict[str, Any]]:
    """Return, by entry, the votes and decisions that bear on these steps. Void ones are left out.

    They answer the steps' own requests, those that covered the writes in `written`, and the approvals and
    waivers under which the steps in `acted` made their effects.
    """
    plan = Plan.model_validate((await ledger.stream(RUN)).all(kinds.Started)[-1].payload["plan"])

    def guarded(path: str, by: str) -> bool:
        name = split_path(path)[0]
        return split_path(by)[0] in (*plan.approvals_before[name], *plan.steps[name].guards) and same_item(
            path, by
        )

    void = {entry.facts.request for entry in await ledger.all_of_kind(kinds.Void, upto)}
    relevant = {}
    for request in await ledger.all_of_kind(kinds.Request, upto):
        covered = {version["seq"] for version in request.payload.get("partitions", {}).values()}
        bears = (
            request.step in steps
            or covered & written
            or any(guarded(path, request.step or "") for path in acted)
        )
        if bears and request.facts.request not in void:
            relevant[request.facts.request] = (
                "repeat" if request.payload.get("repeats") else request.facts.kind
            )
    answers: list[Entry[kinds.Answer]] = [
        *await ledger.all_of_kind(kinds.Vote, upto),
        *await ledger.all_of_kind(kinds.Decision, upto),
    ]
    return {
        e.seq: {"seq": e.seq, "at": e.at, "step": e.step, "status": "approved", **e.stored_facts, **e.payload}
        | {"verified": e.facts.vouched, "about": relevant[e.facts.request], "undone": e.undone}
        for e in answers
        if e.facts.request in relevant
    }


def _standing_call(effect: effects.Effect) -> dict[str, Any]:
    intent = effect.intent
    call = {"seq": intent.seq, "at": intent.at, "step": intent.step, "tool": effect.tool, "hash": None}
    call |= {"effect": intent.facts.effect, "arguments": intent.payload, "result": effect.result}
    return call | {"outcome": "ok" if effect.status == "happened" else effect.status, "undone": True}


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
        "undone": completion.undone,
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
