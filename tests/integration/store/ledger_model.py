"""What the store should hold, worked out in memory from the guarantees. It imports nothing of Perdure's."""

import copy
from dataclasses import dataclass, field


@dataclass
class Outcome:
    """What became of an effect. A fork sees the same as the run that made the effect."""

    succeeded: bool = False
    # The last word on its latest attempt.
    word: str = "in_doubt"
    compensated: bool = False
    # None, `open`, `paid` or `needless`.
    debt: str | None = None

    def __deepcopy__(self, memo):
        return self


@dataclass(eq=False)
class Call:
    """The life of one position in one epoch: a write, or an effect from its request on."""

    position: str
    live: bool = True
    settled_at: int | None = None
    # The entries that opened its attempts. The first is its intent.
    attempts: list[int] = field(default_factory=list)
    outcome: Outcome = field(default_factory=Outcome)

    @property
    def fate(self):
        if self.outcome.succeeded or self.outcome.word == "happened":
            return "happened"
        return "in_doubt" if self.outcome.word == "in_doubt" else "not_happened"

    @property
    def undermined(self):
        """No run may go on from it."""
        return self.outcome.compensated or self.outcome.debt == "open"

    @property
    def stands(self):
        return self.fate != "not_happened" and not self.outcome.compensated

    @property
    def news_at(self):
        return self.position if self.live else f"!{self.attempts[0]}"


@dataclass
class Line:
    kind: str
    position: str
    call: Call | None
    undone: bool = False


@dataclass(eq=False)
class Request:
    seq: int
    kind: str
    call: Call
    lapsed: bool = False
    status: str = "open"
    decided_by: str | None = None

    @property
    def shown_status(self):
        return "expired" if self.status == "open" and self.lapsed else self.status


@dataclass
class Version:
    name: str
    number: int
    value: object
    seq: int


class Run:
    def __init__(self):
        self.status, self.cancelling, self.epoch, self.inherited = "running", False, 0, 0
        self.lines, self.calls, self.requests, self.versions = [], [], [], []
        # The partitions' values just after each entry.
        self.past = []
        self.add("created", "!run")
        self.add("started", "!run")
        self.write("input", "!input", "given")

    @property
    def head(self):
        return len(self.lines)

    @property
    def effects(self):
        return sorted((call for call in self.calls if call.attempts), key=lambda call: call.attempts[0])

    @property
    def own_effects(self):
        return [call for call in self.effects if call.attempts[0] > self.inherited]

    def may_stand(self, call):
        """A fork must reckon with an inherited call that its maker is allowed to try again."""
        may_retry = call.outcome.word == "retry" and not call.outcome.succeeded
        return call.stands or (may_retry and call.attempts[0] <= self.inherited)

    def add(self, kind, position, call=None):
        self.lines.append(Line(kind, position, call))
        self.past.append(self.values())
        return self.head

    def new_call(self, position):
        self.calls.append(Call(position))
        return self.calls[-1]

    def token(self, position):
        live = [
            seq for seq, line in enumerate(self.lines, 1) if line.position == position and not line.undone
        ]
        return max(live, default=0)

    def current(self):
        return {each.name: each for each in self.versions if not self.lines[each.seq - 1].undone}

    def values(self):
        return {name: (each.number, each.value) for name, each in self.current().items()}

    def next_number(self, name):
        """A rolled-back version's number is not used again."""
        return 1 + sum(each.name == name for each in self.versions)

    def write(self, name, position, value):
        call = None if position == "!input" else self.new_call(position)
        seq = self.add("write", position, call)
        if call:
            call.settled_at = seq
        self.versions.append(Version(name, self.next_number(name), value, seq))
        self.past[-1] = self.values()

    def attempt(self, call):
        call.attempts.append(self.add("retry" if call.attempts else "intent", call.position, call))
        call.outcome.word = "in_doubt"
        if call.outcome.debt == "needless":
            call.outcome.debt = None

    def hear(self, call, kind, attempt, outcome):
        """Any attempt's success is final. A refusal speaks only for the attempt that got it."""
        seq = self.add(kind, call.news_at, call)
        if kind == "completion":
            call.settled_at = seq
        if outcome == "ok":
            call.outcome.succeeded = True
        elif attempt == call.attempts[-1]:
            call.outcome.word = "refused"

    def ask(self, kind, call, lapsed=False):
        position = call.news_at if kind == "in_doubt" else call.position
        self.requests.append(Request(self.add("request", position, call), kind, call, lapsed))

    def close(self, request, kind, status):
        self.add(kind, self.lines[request.seq - 1].position, request.call)
        request.status = status

    def open_doubt(self, call):
        doubts = (each for each in self.requests if each.kind == "in_doubt" and each.status == "open")
        return next((each for each in doubts if each.call is call), None)

    def withdraw(self, *kinds):
        """A doubt about a call that is rolled back already is in nobody's way, and stays."""
        for request in self.requests:
            in_plan = not self.lines[request.seq - 1].position.startswith("!")
            if request.kind in kinds and request.status in ("open", "approved") and in_plan:
                self.close(request, "void", "void")

    def raise_doubts(self):
        for call in self.own_effects:
            if call.fate == "in_doubt" and not self.open_doubt(call):
                self.ask("in_doubt", call)

    def note_debt(self, call, debt):
        self.add("owed" if debt == "open" else "settled", f"!debt:{call.attempts[0]}")
        call.outcome.debt = debt

    def owe(self, calls):
        """Nothing is owed for a call that was undone, or that was refused at its only attempt."""
        owed = [
            call
            for call in calls
            if not call.undermined
            and (call.outcome.succeeded or call.outcome.word != "refused" or len(call.attempts) > 1)
        ]
        for call in owed:
            self.note_debt(call, "open")
        for call in owed:
            self.review(call)

    def review(self, call):
        outcome = call.outcome
        if outcome.debt == "needless" and call.fate == "happened":
            self.note_debt(call, "open")
        if outcome.debt == "open" and not call.stands:
            self.note_debt(call, "paid" if outcome.compensated else "needless")

    def end(self, status):
        self.withdraw("approval")
        self.raise_doubts()
        self.add("ended", "!run")
        self.status, self.cancelling = status, False

    def cancel(self, undo):
        self.withdraw("approval")
        self.add("cancel", "!run")
        self.owe(self.own_effects if undo else [])
        self.status, self.cancelling = "running", True

    def kept_by(self, cut):
        return [call for call in self.calls if call.live and call.settled_at and call.settled_at <= cut]

    def _cut(self, cut, kind):
        """Only calls that were settled by the cut are kept, and only as they stood then."""
        kept = self.kept_by(cut)
        for call in self.calls:
            call.live = call in kept
        for seq, line in enumerate(self.lines, 1):
            if line.call and not line.position.startswith("!"):
                line.undone = line.undone or not line.call.live or seq > cut
        self.add(kind, "!run")
        self.status, self.cancelling = "running", False
        self.epoch += 1

    def rollback(self, cut, undo):
        self.withdraw("approval", "in_doubt")
        self._cut(cut, "rollback")
        self.raise_doubts()
        self.owe([call for call in self.own_effects if undo and not call.live])

    def fork(self, cut):
        child = copy.deepcopy(self)
        child.inherited, child.requests = self.head, []
        child._cut(cut, "fork")
        return child

    def correct(self, name, value):
        self.write(name, f"{name}:corrected", value)
