"""What a run has done to the outside world. Rolling back the ledger changes none of it."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

from perdure.store import payloads, requests
from perdure.store.entries import Draft, Entry
from perdure.store.ledger import Ledger
from perdure.values import Stored

Status = Literal["happened", "not_happened", "in_doubt"]


def aftermath(intent: Entry) -> str:
    """Where later news of a call goes. Once it is rolled back, its position belongs to a new call."""
    return f"!{intent.seq}" if intent.undone else intent.position


def undo_position(intent_seq: int) -> str:
    return f"!undo:{intent_seq}"


@dataclass(frozen=True)
class Effect:
    intent: Entry
    status: Status
    value: Stored
    # None until compensation reaches it; then done, failed, in_doubt or impossible.
    undo: str | None
    undo_note: str

    @property
    def tool(self) -> str:
        return str(self.intent.facts["tool"])

    @property
    def result(self) -> Any:
        return self.value.data

    @property
    def stands(self) -> bool:
        return self.status != "not_happened" and self.undo != "done"

    def describe(self) -> dict[str, Any]:
        return {
            "seq": self.intent.seq,
            "at": self.intent.at.isoformat(),
            "step": self.intent.step,
            "tool": self.tool,
            "key": self.intent.facts.get("key"),
            "arguments": self.intent.value.shown(),
            "status": self.status,
            "result": self.result,
            "rolled_back": self.intent.undone,
            "undo": self.undo,
            "undo_note": self.undo_note,
        }


def _fate(intent: Entry, entries: list[Entry]) -> tuple[Status, Stored]:
    own = [entry for entry in entries if entry.facts.get("intent") == intent.seq]
    own.sort(key=lambda entry: entry.seq)
    for entry in own:
        if entry.kind in ("completion", "late") and entry.facts["outcome"] == "ok":
            return "happened", entry.value
    # Whatever said "it did not happen" holds only until the next attempt.
    status: Status = "in_doubt"
    result, attempt = Stored(None), intent.seq
    for entry in own:
        if entry.kind == "late" and entry.facts["attempt"] != attempt:
            continue
        if entry.kind == "decision" and entry.facts["status"] == "resolved" and "retry" not in entry.facts:
            status, result = "happened", entry.value_in("happened")
        elif entry.kind in ("completion", "late", "decision") or entry.facts.get("not_done"):
            status, result = "not_happened", Stored(None)
        elif entry.kind == "retry":
            status, result, attempt = "in_doubt", Stored(None), entry.seq
    return status, result


async def of_run(ledger: Ledger) -> list[Effect]:
    """Every call that could change the world, rolled back or not, oldest first. Undo calls aside."""
    return await with_fates(ledger, await ledger.about("effect", undone=True))


async def of_intent(ledger: Ledger, seq: int) -> Effect:
    return (await with_fates(ledger, await ledger.numbered([seq])))[0]


async def rolled_back(ledger: Ledger) -> list[Effect]:
    """Effects that still stand in the world, though the run has gone back to before them."""
    where = "topic = 'effect' AND seq <@ (SELECT undone FROM runs WHERE uid = $1)"
    found = await with_fates(ledger, await ledger.select(where, undone=True))
    return [effect for effect in found if effect.stands]


async def recent(ledger: Ledger, paths: Collection[str], most: int) -> tuple[list[Effect], int]:
    """The latest live effects of these steps, and their number, or one more if there are older ones."""
    intents = await ledger.of_steps("effect", paths, most + 1)
    return await with_fates(ledger, intents[-most:]), len(intents)


class ArgumentHashes:
    """The hashes of a step's effects' arguments, so that a call which is new needs no look-up."""

    def __init__(self) -> None:
        self._hashes: set[bytes] = set()
        self._upto = 0

    async def extend(self, ledger: Ledger, path: str, upto: int) -> None:
        query = """SELECT payload FROM ledger
            WHERE run = $1 AND topic = 'effect' AND seq > $2 AND seq <= $3 AND step = $4
            ORDER BY topic, seq"""
        if upto > self._upto:
            async with ledger.session() as connection:
                rows = await connection.fetch(query, ledger.run, self._upto, upto, path)
            self._hashes.update(row["payload"] for row in rows)
            self._upto = max(self._upto, upto)

    def has(self, ledger: Ledger, arguments: Stored) -> bool:
        return payloads.pack(arguments, ledger.key).hash in self._hashes


async def last_alike(ledger: Ledger, path: str, tool: str, arguments: Stored) -> Effect | None:
    """A step's latest live call of a tool with these very arguments."""
    where = "topic = 'effect' AND payload = $2 AND step = $3 AND facts->>'tool' = $4"
    digest = payloads.pack(arguments, ledger.key).hash
    found = await ledger.select(where, digest, path, tool, tail="ORDER BY seq + 0 DESC LIMIT 1")
    return next(iter(await with_fates(ledger, found)), None)


async def with_fates(ledger: Ledger, intents: list[Entry]) -> list[Effect]:
    if not intents:
        return []
    positions = [p for e in intents for p in (e.position, f"!{e.seq}", undo_position(e.seq))]
    found: dict[str, list[Entry]] = defaultdict(list)
    for entry in await ledger.at(positions, undone=True):
        found[entry.position].append(entry)
    return [
        Effect(
            intent,
            *_fate(intent, found[intent.position] + found[f"!{intent.seq}"]),
            *_undoing(found[undo_position(intent.seq)]),
        )
        for intent in intents
        if not intent.position.startswith("!undo:")
    ]


def _undoing(entries: list[Entry]) -> tuple[str | None, str]:
    if not entries:
        return None, ""
    intent = next((entry for entry in entries if entry.kind == "intent"), None)
    if intent is None:
        return "impossible", str(entries[-1].payload)
    status, _ = _fate(intent, entries)
    errors = [str(entry.payload) for entry in entries if entry.kind in ("error", "completion")]
    if status == "not_happened":
        return "failed", errors[-1] if errors else ""
    return ("done" if status == "happened" else "in_doubt"), ""


def doubt(intent: Entry, why: str) -> Draft:
    """The request that asks a person whether a call happened."""
    facts = requests.new_facts("in_doubt", tool=intent.facts["tool"], intent=intent.seq)
    shown = {"arguments": intent.value.shown(), "key": intent.facts.get("key"), "why": why}
    return replace(intent.follow("request", facts, shown), position=aftermath(intent))


async def unasked_doubts(ledger: Ledger) -> list[Draft]:
    """Requests for the calls that were begun, are not settled, and have no open request yet."""
    unsettled = [effect for effect in await of_run(ledger) if effect.status == "in_doubt"]
    if not unsettled:
        return []
    asked = {request.entry.facts.get("intent") for request in await requests.of_run(ledger, "open")}
    async with ledger.session() as connection:
        inherited = await connection.fetchval("SELECT inherited FROM runs WHERE uid = $1", ledger.run)
    why = "The run stopped while this call was under way."
    return [doubt(e.intent, why) for e in unsettled if e.intent.seq > inherited and e.intent.seq not in asked]
