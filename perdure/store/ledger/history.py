"""Reads ledger entries as events of the state machines in `perdure.protocol`, and folds them."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from perdure.protocol import calls
from perdure.protocol.calls import Contradiction, Event, Next, Refusal, State
from perdure.protocol.debts import Debt, DebtEvent, debt_step
from perdure.store.ledger.entries import Entry, NewEntry
from perdure.values import Stored

# A `settled` entry says how, by the debt's new state.
SETTLEMENTS = {
    Debt.PAID: DebtEvent.PAY,
    Debt.WRITTEN_OFF: DebtEvent.WRITE_OFF,
    Debt.IMPOSSIBLE: DebtEvent.FIND_NO_HOOK,
    Debt.NEEDLESS: DebtEvent.DROP,
}


def event_topic(key: str) -> str:
    return f"event:{key}"


@dataclass
class CallHistory:
    """One call, as its entries so far tell it."""

    intent: Entry
    state: State = State.RUNNING
    entries: list[Entry] = field(default_factory=list)
    # The entry that gave the call its present state.
    cause: Entry | None = None
    refused: list[tuple[Entry, Refusal]] = field(default_factory=list)
    contradictions: list[tuple[Entry, Contradiction]] = field(default_factory=list)
    # The attempts that may have landed, and the reports of success so far.
    _unrefuted: int = 1
    _successes: int = 0
    _doubled: bool = False

    @classmethod
    def of(cls, intent: Entry, entries: Iterable[Entry]) -> Self:
        """`entries` may hold others' too. An entry that the machine refuses is noted, and changes nothing."""
        history = cls(intent)
        topic = event_topic(intent.facts.get("key", ""))
        own = {
            entry.seq: entry
            for entry in entries
            if entry.facts.get("intent") == intent.seq or (entry.kind == "event" and entry.topic == topic)
        }
        for _, entry in sorted(own.items()):
            history._take(entry)
        return history

    @property
    def attempt(self) -> Entry:
        """The entry that began the latest attempt."""
        return self.last("retry") or self.intent

    def last(self, *kinds: str) -> Entry | None:
        return next((entry for entry in reversed(self.entries) if entry.kind in kinds), None)

    @property
    def value(self) -> Stored:
        """The call's result, if it happened: the one that the run went on with, or else the first one."""
        if self.state.status != "happened" or self.cause is None:
            return Stored(None)
        for entry in self.entries:
            if entry.kind == "completion" and entry.facts["outcome"] == "ok":
                return entry.value
        return self.cause.value_in("happened") if self.cause.kind == "decision" else self.cause.value

    def judge(self, new_entry: NewEntry) -> Next:
        """What appending this entry would lead to."""
        return copy.copy(self)._apply(new_entry.kind, new_entry.facts)

    def _take(self, entry: Entry) -> None:
        before, following = self.state, self._apply(entry.kind, entry.facts)
        if isinstance(following, Refusal):
            self.refused.append((entry, following))
        elif isinstance(following, Contradiction):
            self.contradictions.append((entry, following))
        self.entries.append(entry)
        if self.state is not before:
            self.cause = entry

    def _apply(self, kind: str, facts: dict[str, Any]) -> Next:
        following: Next = self.state
        for event in self._events(kind, facts):
            following = calls.step(self.state, event)
            if isinstance(following, Refusal):
                break
            self.state = following.state if isinstance(following, Contradiction) else following
            self._unrefuted += event in (Event.RETRY, Event.RETRY_KEYED)
            self._successes += event in (Event.SUCCEED, Event.SUCCEED_REPLACED)
            self._doubled |= event is Event.SUCCEED_REPLACED
        if facts.get("outcome") == "refused" and "by" not in facts:
            self._unrefuted -= 1
        return following

    def _events(self, kind: str, facts: dict[str, Any]) -> list[Event]:
        by = facts.get("by")
        match kind:
            case "retry":
                again = Event.RETRY if self._is_once else Event.RETRY_KEYED
                return [Event.ALLOW_RETRY, again] if by == "reconcile" else [again]
            case "deferred":
                return [Event.DEFER]
            case "doubt":
                return [Event.DOUBT]
            case "request":
                return [Event.DOUBT] if facts["kind"] == "in_doubt" else []
            case "decision" if facts.get("retry"):
                return [Event.ALLOW_RETRY]
            case "decision":
                return [Event.SAY_HAPPENED if facts["status"] == "resolved" else Event.SAY_NOT]
            case "event":
                return [self._success(replaced=False)]
            case "completion" | "error" if by == "reconcile":
                return [Event.SAY_HAPPENED if facts["outcome"] == "ok" else Event.SAY_NOT]
            # With any other `by`, the entry only hands the run what an earlier entry said.
            case "completion" | "error" | "late" if by is None:
                return self._result(facts)
            case _:
                return []

    def _result(self, facts: dict[str, Any]) -> list[Event]:
        replaced = facts.get("attempt", self.attempt.seq) != self.attempt.seq
        if facts.get("outcome") == "ok":
            return [self._success(replaced)]
        if facts.get("outcome") == "refused" or facts.get("not_done"):
            # That an earlier attempt did not happen says nothing of the latest.
            return [] if replaced else [Event.REFUSE]
        return [Event.FAIL]

    def _success(self, replaced: bool) -> Event:
        """Attempts share a key, so a callback can't say whose it is. Two successes show that two landed."""
        replaced = replaced or self.state is State.RETRY_ALLOWED or 0 < self._successes < self._unrefuted
        return Event.SUCCEED_REPLACED if replaced and self._is_once and not self._doubled else Event.SUCCEED

    @property
    def _is_once(self) -> bool:
        # The class at the time of the intent governs, whatever the code says now.
        return bool(self.intent.facts["effect"] == "once")


@dataclass
class DebtHistory:
    """The debt to undo one effect, as its entries so far tell it."""

    state: Debt = Debt.NONE
    refused: list[tuple[Entry, Refusal]] = field(default_factory=list)
    # Its latest `owed` or `settled` entry.
    last: Entry | None = None

    @classmethod
    def of(cls, entries: Iterable[Entry], call: CallHistory) -> Self:
        history = cls()
        retries = [entry for entry in call.entries if entry.kind == "retry"]
        for entry in sorted([*entries, *retries], key=lambda entry: entry.seq):
            following = debt_step(history.state, _debt_event(entry))
            if isinstance(following, Refusal):
                history.refused.append((entry, following))
                continue
            history.state = following
            history.last = history.last if entry.kind == "retry" else entry
        return history


def _debt_event(entry: Entry) -> DebtEvent:
    if entry.kind == "settled":
        return SETTLEMENTS[Debt(entry.facts["how"])]
    return DebtEvent.OWE if entry.kind == "owed" else DebtEvent.RENEW
