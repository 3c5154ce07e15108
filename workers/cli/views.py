"""Runs, requests and ledger entries, laid out for people."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from rich.text import Text

from perdure.messages.labels import as_pairs
from perdure.messages.requests import RequestKindName, request_kind
from perdure.workers.cli.arguments import DEFAULT_TENANT
from perdure.workers.cli.terminal import one_line, print_fields, print_json, print_table, say, status

if TYPE_CHECKING:
    from perdure.client import (
        Effect,
        Explanation,
        LedgerEntry,
        Request,
        RunDetails,
        Sent,
        StepStatus,
        Version,
    )
from perdure.messages.requests import RequestKind

CELL = 100
_NO_STARTER = "Nobody, because no starter is recorded for this run."
REHEARSAL = "This is a rehearsal: a fork that only simulates effects."


def person(name: str, verified: bool) -> str:
    """A name, marked if nobody checked that it was that person."""
    return name if verified else f"{name} (claimed)"


def progress(step: StepStatus) -> str:
    """What there is to say of a step besides its status, such as "3 of 70 done"."""
    notes = [f"{step.done} of {step.items} done"] if step.items is not None else []
    notes += [f"{step.failed} failed"] if step.failed and step.items else []
    notes += [f"pass {step.passes}"] if step.passes else []
    waivers = dict.fromkeys(person(each.answer.by, each.answer.verified) for each in step.waived)
    return ", ".join([*notes, f"failed, and waived by {', '.join(waivers)}"] if waivers else notes)


def print_run(run: RunDetails, steps: Sequence[StepStatus] = ()) -> None:
    print_fields(
        {
            "Run": run.id,
            "Pipeline": run.pipeline,
            "Status": status(run.status),
            "Labels": ", ".join(as_pairs(run.labels)) or None,
            "Forked from": run.forked_from,
            "Rehearsal": REHEARSAL if run.rehearsal else None,
            "Started": run.created_at,
            "Started by": ", ".join(person(**each) for each in run.starters) or None,
            "Updated": run.updated_at,
            "So far": f"{run.entries} ledger entries, {run.turns} model turns, {run.tokens} tokens",
            "Images": _lines([f"{name}: {i['image']} ({i['digest']})" for name, i in run.images.items()]),
            "Input": run.input,
            "Result": run.result,
            "Error": run.error,
            "Lost": _lines(run.lost),
            "Waiting for": _lines(run.waiting_for),
            "Refused signals": _lines([refusal.get("reason") for refusal in run.refused]),
            "Looks into VMs": _lines([_look(each) for each in run.looks]),
        }
    )
    if steps:
        say()
        print_table(
            ("step", "status", ""), [(s.name, status(s.status), progress(s)) for s in steps], empty=""
        )
    for request in run.requests:
        say()
        print_request(request, run.tenant)
    if run.debts:
        say("\nThe undo of these effects is owed:")
        print_effects(run.debts)
    owed = {effect.seq for effect in run.debts}
    if standing := [effect for effect in run.not_undone if effect.seq not in owed]:
        say("\nThese effects still stand:")
        print_effects(standing)


def _look(look: dict[str, Any]) -> str:
    what = f"{look['action']}{' --live' * look['live']} {one_line(look['what'], 60)}".strip()
    refused = f". Refused: {look['why']}" if look["refused"] else ""
    return f"{one_line(look['at'])} {person(look['by'], look['verified'])}: {what}{refused}"


def print_request(request: Request, tenant: str) -> None:
    """All that a decision covers, uncut."""
    partitions = {name: f"version {each['version']}" for name, each in request.partitions.items()}
    values = {name: each["value"] for name, each in request.partitions.items()}
    ways = _ways_to_answer(request_kind(cast(RequestKindName, request.kind)))
    suffix = "" if tenant == DEFAULT_TENANT else f" --tenant {tenant}"
    commands = [f"perdure {way.format(request.id)}{suffix}" for way in ways]
    print_fields(
        {
            "Request": request.id,
            "Kind": f"{request.kind} ({request.status})",
            "Run": request.run,
            "Rehearsal": REHEARSAL if request.rehearsal else None,
            "Waived checks": _lines(
                [
                    f"{w.step}: {w.why} Waived by {person(w.answer.by, w.answer.verified)}."
                    for w in request.waived
                ]
            ),
            "Rolled back": _lines(
                [
                    f"{e.tool} {one_line(e.arguments)}: {e.status}, undo {e.undo or 'not asked for'}"
                    for e in request.rolled_back
                ]
            ),
            "Withdrawn": request.withdrawn and request.withdrawn["why"],
            "Replaced by": request.replaced_by,
            "Step": request.step,
            "Tool": request.tool,
            "About": request.description or None,
            "Why": request.why or None,
            "Arguments": request.arguments,
            "Edited": _lines(
                [
                    f"{e['field']}: from {one_line(e['was'])} to {one_line(e['now'])}, "
                    f"by {person(e['by'], e['verified'])}"
                    for e in request.edits
                ]
            ),
            "Editable": ", ".join(request.editable) or None,
            "Key": request.key,
            "Result": request.result,
            "Partitions": _pairs(partitions),
            "Their values": values if values and values != request.arguments else None,
            "Workspaces": _pairs(request.workspaces),
            "Observed": _lines(request.observations),
            "Remembered": _lines([memory["text"] for memory in request.memories.values()]),
            "Changed since": _lines(request.changes),
            "Repeats": request.repeats,
            "Warning": "Some of this came from a compressed context." if request.compressed else None,
            "Policy": request.policy,
            "Roles": ", ".join(request.roles) or None,
            "Quorum": f"{len(request.votes)} of {request.quorum}" if request.quorum > 1 else None,
            "Excluded": ", ".join(each["name"] for each in request.starters) or _NO_STARTER
            if request.exclude_starter
            else None,
            "Answers": _lines(
                [f"{a.said} by {person(a.by, a.verified)}. {a.reason}" for a in request.answers]
            ),
            "Escalates": None if request.escalated else request.escalates_at,
            "Expires": request.expires_at,
            "Answer with": _lines(commands) if request.status == "open" else None,
        }
    )


def print_effects(effects: Sequence[Effect]) -> None:
    rows = [
        (
            e.seq,
            e.step,
            e.tool,
            one_line(e.arguments, CELL),
            e.status,
            e.rolled_back or None,
            f"{e.undo or ''} {e.undo_note}",
        )
        for e in effects
    ]
    print_table(
        ("seq", "step", "tool", "arguments", "status", "rolled back", "undo"), rows, empty="No effects."
    )


def print_versions(versions: Sequence[Version]) -> None:
    rows = [
        (
            v.partition,
            f"{v.version}{' (undone)' * v.undone}",
            v.seq,
            v.at,
            v.step,
            v.policy,
            one_line(v.value, CELL),
        )
        for v in versions
    ]
    print_table(
        ("partition", "version", "seq", "written", "by", "policy", "value"), rows, empty="Nothing is written."
    )


def print_explanation(explanation: Explanation) -> None:
    print_versions(explanation.versions)
    if explanation.sources:
        say(("\nMade from", "bold"))
        print_versions(explanation.sources)
    say(("\nCalls", "bold"))
    calls = [
        (
            c["seq"],
            c["step"],
            c["tool"] + " (rolled back)" * c["undone"] + f" ({c['outcome']})" * (c["outcome"] != "ok"),
            c["effect"],
            one_line(c["arguments"], CELL),
            one_line(c["result"], CELL),
        )
        for c in explanation.calls
    ]
    print_table(("seq", "step", "tool", "effect", "arguments", "result"), calls, empty="None.")
    say(("\nDecisions", "bold"))
    decisions = [
        (
            d["seq"],
            d["step"],
            d["about"],
            d["status"] + " (rolled back)" * d["undone"],
            person(d["by"], d["verified"]),
            d["reason"],
        )
        for d in explanation.decisions
    ]
    print_table(("seq", "step", "about", "status", "by", "reason"), decisions, empty="None.")
    if failure := explanation.first_failure:
        say(f"\n{explanation.check} first fails at version {failure.version} (entry {failure.seq}).")
    elif explanation.check:
        say(f"\nEvery version passes {explanation.check}.")


def print_sent(sent: Sent, what: str, as_json: bool) -> None:
    if as_json:
        print_json(sent)
    elif sent.recorded:
        say(f"{what} (run {sent.run}).")
    else:
        say(f"Temporal holds this for the run {sent.run}, until a worker records it. `perdure show` tells.")


def print_entry(entry: LedgerEntry, full: bool) -> None:
    """One line for each entry, printed as it comes, so that a long ledger needs no memory."""
    width = None if full else CELL
    facts = " ".join(f"{name}={one_line(value, None if full else 24)}" for name, value in entry.facts.items())
    say(
        (f"{entry.seq:>5} {entry.at.astimezone():%H:%M:%S} ", "dim"),
        f"{one_line(entry.position):<20} ",
        (f"{entry.kind + ' (undone)' * entry.undone:<12} ", "strike" if entry.undone else "bold"),
        (one_line(facts, width), "dim"),
        "" if entry.payload is None else f" {one_line(entry.payload, width)}",
    )


def _lines(items: Sequence[Any]) -> Text | None:
    return Text("\n".join(one_line(item) for item in items)) if items else None


def _pairs(pairs: dict[str, str]) -> Text | None:
    return _lines([f"{name}: {value}" for name, value in pairs.items()])


def _ways_to_answer(kind: RequestKind) -> list[str]:
    """The commands that decide a request of this kind, with `{}` for its id."""
    if not kind.resolvable:
        return ["approve {}", "reject {}"]
    if kind.approvable:
        # To approve such a request is to retry its call, and that call has no result to give.
        return ["resolve {} --retry", "resolve {} --happened null", "reject {}"]
    return ["resolve {} --happened JSON", *["resolve {} --retry"] * kind.about_call, "reject {}"]
