"""Reads ledger entries as events of the state machines in `perdure.protocol`, and folds them."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self, assert_never

from perdure.protocol import calls
from perdure.protocol.calls import Contradiction, Event, Next, Refusal, State
from perdure.protocol.debts import Debt, DebtEvent, debt_step
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry, K, NewEntry, of_kind
from perdure.values import Stored

# A `settled` entry says how, by the debt's new state.
SETTLEMENTS = {
    Debt.PAID: DebtEvent.PAY,
    Debt.WRITTEN_OFF: DebtEvent.WRITE_OFF,
    Debt.IMPOSSIBLE: DebtEvent.FIND_NO_HOOK,
    Debt.NEEDLESS: DebtEvent.DROP,
}
# The kinds of entry that can change a call's state.
_CallEvent = (
    kinds.Retry | kinds.Deferred | kinds.Doubt | kinds.Request | kinds.Decision | kinds.Event
    | kinds.Completion | kinds.Error | kinds.Late
)  # fmt: skip


def event_topic(key: str) -> str:
    """Return the topic of the events with this name, which for a callback is its call's key."""
    return f"event:{key}"


@dataclass
class CallHistory:
    """The state of one call, worked out from its entries."""

    intent: Entry[kinds.Intent]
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
    def of(cls, intent: Entry[kinds.Intent], entries: Iterable[Entry]) -> Self:
        """Replay those of `entries` that are about this intent's call.

        An entry that the state machine refuses is listed in `refused`, and does not change the state.
        """
        history = cls(intent)
        topic = event_topic(intent.facts.key)
        own = {
            entry.seq: entry
            for entry in entries
            if (isinstance(entry.facts, kinds.AboutCall) and entry.facts.intent == intent.seq)
            or (isinstance(entry.facts, kinds.Event) and entry.topic == topic)
        }
        for _, entry in sorted(own.items()):
            history._take(entry)
        return history

    @property
    def attempt(self) -> Entry[kinds.CallAttempt]:
        """The entry that began the latest attempt."""
        return self.last(kinds.Retry) or self.intent

    def last(self, *wanted: type[K]) -> Entry[K] | None:
        found = of_kind(self.entries, *wanted)
        return found[-1] if found else None

    @property
    def value(self) -> Stored:
        """The call's result, if it happened: the one that the run went on with, or else the first one."""
        if self.state.status != "happened" or self.cause is None:
            return Stored(None)
        for entry in of_kind(self.entries, kinds.Completion):
            if entry.facts.outcome == "ok":
                return entry.value
        return self.cause.value_in("happened") if self.cause.kind == "decision" else self.cause.value

    def judge(self, new_entry: NewEntry) -> Next:
        """Return the state, refusal or contradiction that appending this entry would lead to."""
        return copy.copy(self)._apply(new_entry.facts)

    def _take(self, entry: Entry) -> None:
        before, following = self.state, self._apply(entry.facts)
        if isinstance(following, Refusal):
            self.refused.append((entry, following))
        elif isinstance(following, Contradiction):
            self.contradictions.append((entry, following))
        self.entries.append(entry)
        if self.state is not before:
            self.cause = entry

    def _apply(self, facts: kinds.Facts) -> Next:
        following: Next = self.state
        for event in self._events(facts):
            following = calls.step(self.state, event)
            if isinstance(following, Refusal):
                break
            self.state = following.state if isinstance(following, Contradiction) else following
            self._unrefuted += event in (Event.RETRY, Event.RETRY_KEYED)
            self._successes += event in (Event.SUCCEED, Event.SUCCEED_REPLACED)
            self._doubled |= event is Event.SUCCEED_REPLACED
        if isinstance(facts, kinds.Report) and facts.outcome == "refused" and not facts.by:
            self._unrefuted -= 1
        return following

    def _events(self, facts: kinds.Facts) -> list[Event]:
        """Translate an entry's facts into events of the state machine."""
        if not isinstance(facts, _CallEvent):
            return []
        match facts:
            case kinds.Retry():
                again = Event.RETRY if self._is_once else Event.RETRY_KEYED
                return [Event.ALLOW_RETRY, again] if facts.by == "reconcile" else [again]
            case kinds.Deferred():
                return [Event.DEFER]
            case kinds.Doubt():
                return [Event.DOUBT]
            case kinds.Request():
                return [Event.DOUBT] if facts.kind == "in_doubt" else []
            case kinds.Decision():
                if facts.retry:
                    return [Event.ALLOW_RETRY]
                return [Event.SAY_HAPPENED if facts.status == "resolved" else Event.SAY_NOT]
            case kinds.Event():
                return [self._success(replaced=False)]
            case kinds.Completion() | kinds.Error() | kinds.Late():
                return self._result(facts)
            case _:
                assert_never(facts)

    def _result(self, facts: kinds.Report) -> list[Event]:
        if facts.by == "reconcile":
            return [Event.SAY_HAPPENED if facts.outcome == "ok" else Event.SAY_NOT]
        if facts.by:
            # The entry only passes on a result that an earlier entry has recorded.
            return []
        replaced = facts.attempt not in (0, self.attempt.seq)
        if facts.outcome == "ok":
            return [self._success(replaced)]
        if facts.outcome == "refused" or (isinstance(facts, kinds.Error) and facts.not_done):
            # That an earlier attempt did not happen says nothing of the latest.
            return [] if replaced else [Event.REFUSE]
        return [Event.FAIL]

    def _success(self, replaced: bool) -> Event:
        """Return the event for a report of success.

        Attempts share a key, so a callback can't say which one it is from. But a second success, when two
        attempts may have landed, shows that both did.
        """
        replaced = replaced or self.state is State.RETRY_ALLOWED or 0 < self._successes < self._unrefuted
        return Event.SUCCEED_REPLACED if replaced and self._is_once and not self._doubled else Event.SUCCEED

    @property
    def _is_once(self) -> bool:
        # The class at the time of the intent governs, whatever the code says now.
        return self.intent.facts.effect == "once"


@dataclass
class DebtHistory:
    """The state of the debt to undo one effect, worked out from its entries."""

    state: Debt = Debt.NONE
    refused: list[tuple[Entry, Refusal]] = field(default_factory=list)
    # Its latest `owed` or `settled` entry.
    last: Entry | None = None

    @classmethod
    def of(cls, entries: Iterable[Entry], call: CallHistory) -> Self:
        """Replay a debt's entries, together with the retries of the effect's call."""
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
    if isinstance(entry.facts, kinds.Settled):
        return SETTLEMENTS[Debt(entry.facts.how)]
    return DebtEvent.OWE if entry.kind == "owed" else DebtEvent.RENEW
