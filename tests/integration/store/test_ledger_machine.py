"""Any sequence of calls, decisions, rollbacks and forks leaves PostgreSQL agreeing with a model in memory."""

import asyncio
import contextlib
import itertools
import uuid

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from perdure.errors import Conflict, Forbidden, InvalidInput, NotFound
from perdure.messages.signals import Decision
from perdure.store import Database
from perdure.store.database import StaleEpoch, WriteConflict
from perdure.store.ledger import debts, effects, kinds, partitions, requests, rollback, runs, voting
from perdure.store.ledger.entries import RUN, NewEntry
from perdure.store.ledger.starters import Person
from perdure.values import Stored
from tests.integration.store import ledger_model

STEPS = ("a", "b")
OUTCOMES = st.sampled_from(["ok", "refused"])
VALUES = st.none() | st.integers() | st.text(st.characters(), max_size=3)
# An index into whatever there is to choose from at that moment.
CHOICE = st.integers(0, 999)
ANSWERS = {
    "approval": {"approved": {"decision": "approve"}, "rejected": {"decision": "reject"}},
    "in_doubt": {
        "happened": {"decision": "resolve", "happened": "a receipt"},
        "retry": {"decision": "resolve", "retry": True},
        "rejected": {"decision": "reject"},
    },
}


def pick(options, choice):
    """Small choices, which Hypothesis favours, give the newest."""
    return options[-1 - choice % len(options)]


def refused_with(error):
    return pytest.raises(error) if error else contextlib.nullcontext()


def write_of(name, position, number, prior, value, writer=None):
    facts = kinds.Write(
        partition=name, version=number, prior=prior, reads={}, input_hash="", agent_version="1", policy="1"
    )
    return NewEntry(facts, position, value, writer or name)


def entry_of(call, facts, payload=..., topic=None):
    return NewEntry(facts, call.news_at, payload, call.position[0], topic=topic)


def intent_of(call):
    facts = kinds.Intent(tool="pay", effect="idempotent", key=uuid.uuid4().hex)
    return entry_of(call, facts, {"cents": 1}, "effect")


async def decide(ledger, decision, signal):
    async with ledger.locked() as ledger:
        request = await requests.again(ledger, decision.id)
        if not await voting.recorded(ledger, request, signal):
            await voting.record(ledger, request, decision, signal, Stored(decision.happened), None)


class LedgerMachine(RuleBasedStateMachine):
    """Works on one run at a time. `self.run` is the model of the run that `self.ledger` reaches."""

    def __init__(self, database, wait):
        super().__init__()
        self.database, self.wait = database, wait
        self.tenant = f"machine-{uuid.uuid4().hex[:12]}"
        self.names = (f"{number:x}" for number in itertools.count())
        self.ledger = wait(runs.create(database, self.tenant, "first", "p", "q", "given")).ledger(database)
        owners = {name: name for name in ("input", *STEPS)}
        started = NewEntry(kinds.Started(version="1", policy="1", owners=owners, chain=""), RUN)
        wait(self.ledger.append([started, write_of("input", "!input", 1, None, "given")]))
        self.run = ledger_model.Run()
        self.family = [(self.run, self.ledger)]
        # What attempts have read, and may try to write on much later.
        self.views = []
        self.first_seen = {}

    @initialize(order=st.permutations(range(6)))
    def begin_with_a_past(self, order):
        """Short sequences from an empty run seldom reach the states in which rollback is hard."""

        def retried_call():
            self.call("a", None)
            self.try_again(0)
            self.hear_late(0, 0, "refused")

        def used_approval():
            self.ask_for_approval("b", None, True)
            self.spend(0)

        episodes = [
            retried_call,
            used_approval,
            lambda: self.ask_for_approval("a", 3600, True),
            lambda: self.ask_for_approval("b", 0, False),
            lambda: self.call("b", "ok"),
            lambda: self.write("a", None, 0, "first"),
        ]
        for index in order:
            episodes[index]()

    # Calls and writes

    def running(self):
        return self.run.status == "running"

    def may_call(self):
        return self.running() and not self.run.cancelling

    def under_way(self):
        begun = [call for call in self.run.effects if call.live and not call.settled_at]
        return [call for call in begun if self.running() and not self.run.open_doubt(call)]

    def free_position(self, step):
        positions = (f"{step}:{turn}" for turn in itertools.count())
        return next(position for position in positions if not self.run.token(position))

    def commit(self, *drafts):
        """Append as an activity does: in this epoch, onto the position as it has just read it."""
        stream = self.wait(self.ledger.stream(drafts[0].position))
        self.wait(self.ledger.append(drafts, epoch=self.run.epoch, onto=stream))
        self.views.append((self.run, self.run.epoch, stream))

    @rule(step=st.sampled_from(STEPS), outcome=st.none() | OUTCOMES)
    def call(self, step, outcome):
        position = self.free_position(step)
        with refused_with(None if self.may_call() else StaleEpoch):
            self.commit(intent_of(ledger_model.Call(position)))
            call = self.run.new_call(position)
            self.run.attempt(call)
            if outcome:
                self.complete(0, outcome)

    def unfinished(self):
        return [call for call in self.under_way() if call.fate != "happened" and not call.undermined]

    @precondition(lambda self: self.unfinished())
    @rule(choice=CHOICE)
    def try_again(self, choice):
        call = pick(self.unfinished(), choice)
        with refused_with(None if self.may_call() else StaleEpoch):
            self.commit(entry_of(call, kinds.Retry(intent=call.attempts[0])))
            self.run.attempt(call)

    @precondition(lambda self: self.under_way())
    @rule(choice=CHOICE, outcome=OUTCOMES)
    def complete(self, choice, outcome):
        call = pick(self.under_way(), choice)
        self.commit(entry_of(call, kinds.Completion(intent=call.attempts[0], outcome=outcome), "result"))
        self.run.hear(call, "completion", call.attempts[-1], outcome)

    @precondition(lambda self: self.run.own_effects)
    @rule(choice=CHOICE, which=CHOICE, outcome=OUTCOMES)
    def hear_late(self, choice, which, outcome):
        call = pick(self.run.own_effects, choice)
        attempt = pick(call.attempts[::-1], which)
        facts = kinds.Late(intent=call.attempts[0], attempt=attempt, outcome=outcome)
        self.wait(self.ledger.append([entry_of(call, facts, "result")]))
        self.run.hear(call, "late", attempt, outcome)
        self.review(call)

    def undoable(self):
        standing = [call for call in self.run.own_effects if call.outcome.succeeded and call.stands]
        return standing if self.running() else []

    @precondition(lambda self: self.undoable())
    @rule(choice=CHOICE)
    def compensate(self, choice):
        call = pick(self.undoable(), choice)
        position = effects.undo_position(call.attempts[0])
        self.commit(NewEntry(kinds.Intent(tool="undo pay", effect="once"), position, topic="effect"))
        self.commit(NewEntry(kinds.Completion(intent=self.run.head + 1, outcome="ok"), position))
        self.run.add("intent", position)
        self.run.add("completion", position)
        call.outcome.compensated = True
        self.review(call)

    def review(self, call):
        async def locked():
            async with self.ledger.locked() as ledger:
                await debts.review(ledger, call.attempts[0])

        self.wait(locked())
        self.run.review(call)

    @precondition(lambda self: self.views)
    @rule(choice=CHOICE)
    def write_from_an_old_view(self, choice):
        run, epoch, stream = pick(self.views, choice)
        ledger = next(ledger for each, ledger in self.family if each is run)
        error = WriteConflict if stream.token != run.token(stream.position) else None
        error = StaleEpoch if epoch != run.epoch or run.status != "running" else error
        with refused_with(error):
            self.wait(ledger.append([NewEntry(kinds.Progress(), stream.position)], epoch=epoch, onto=stream))
            run.add("progress", stream.position, run.lines[run.token(stream.position) - 1].call)

    @precondition(running)
    @rule(
        name=st.sampled_from(STEPS),
        writer=st.sampled_from([None, *STEPS]),
        prior=st.integers(0, 3),
        value=VALUES,
    )
    def write(self, name, writer, prior, value):
        """With no `writer`, the owner writes on the live version. Otherwise anyone does, on any."""
        live = self.run.current()[name].number if name in self.run.current() else None
        number, position = self.run.next_number(name), self.free_position(name)
        slot = self.wait(partitions.next_versions(self.ledger, [name]))[name]
        assert (slot.version, slot.prior) == (number, live)
        prior = (prior or None) if writer else live
        error = WriteConflict if prior != live else Forbidden if writer not in (None, name) else None
        with refused_with(error):
            self.commit(write_of(name, position, number, prior, value, writer))
            self.run.write(name, position, value)

    # Decisions

    def stored(self, request):
        return self.wait(self.ledger.numbered([request.seq]))[0]

    @precondition(may_call)
    @rule(step=st.sampled_from(STEPS), expires=st.sampled_from([None, 3600, 0]), at_once=st.booleans())
    def ask_for_approval(self, step, expires, at_once):
        call = self.run.new_call(self.free_position(step))
        self.commit(
            entry_of(
                call, kinds.Request(request=kinds.new_request_id(), kind="approval", expires=expires), {}
            )
        )
        self.run.ask("approval", call, lapsed=expires == 0)
        if at_once:
            self.decide(0, [0])

    @precondition(lambda self: self.run.requests)
    @rule(choice=CHOICE, answers=st.lists(CHOICE, min_size=1, max_size=3))
    def decide(self, choice, answers):
        """Several people answer at once. One decision stands if the request is open, and otherwise none."""
        request = pick(self.run.requests, choice)
        named, possible = self.stored(request).facts.request, ANSWERS[request.kind]
        sent = {next(self.names): pick(list(possible)[::-1], answer) for answer in answers}

        async def race():
            racing = (decide(self.ledger, Decision(id=named, **possible[sent[s]]), s) for s in sent)
            return await asyncio.gather(*racing, return_exceptions=True)

        fates = dict(zip(sent, self.wait(race()), strict=True))
        accepted = [signal for signal, fate in fates.items() if not isinstance(fate, Conflict)]
        assert len(accepted) == (request.shown_status == "open"), fates
        for signal in accepted:
            answer, request.decided_by = sent[signal], signal
            self.run.close(request, "decision", "resolved" if answer in ("happened", "retry") else answer)
            if request.kind == "in_doubt":
                outcome = request.call.outcome
                if (answer, outcome.word) != ("rejected", "refused"):
                    outcome.word = answer
                self.review(request.call)

    @precondition(lambda self: self.run.requests)
    @rule(choice=CHOICE)
    def repeat_or_misdirect_a_decision(self, choice):
        request = pick(self.run.requests, choice)
        decision = Decision(id=self.stored(request).facts.request, decision="reject")
        if request.decided_by:
            self.wait(decide(self.ledger, decision, request.decided_by))
        for run, ledger in self.family:
            if run is not self.run:
                with pytest.raises(NotFound):
                    self.wait(decide(ledger, decision, next(self.names)))

    def approvals(self):
        return [request for request in self.run.requests if request.kind == "approval"]

    @precondition(lambda self: self.approvals() and self.may_call())
    @rule(choice=CHOICE)
    def spend(self, choice):
        """Whatever its state. If the database refuses the approval, the intent must go with it."""
        request = pick(self.approvals(), choice)
        stored = self.stored(request)
        used = stored.follow(kinds.Used(request=stored.facts.request))
        with refused_with(None if request.status == "approved" else WriteConflict):
            self.commit(used, intent_of(ledger_model.Call(request.call.position)))
            self.run.close(request, "used", "used")
            self.run.attempt(request.call)

    @precondition(lambda self: self.approvals())
    @rule(choice=CHOICE, kind=st.sampled_from(["expired", "void", "decision"]))
    def close_with_no_check_beforehand(self, choice, kind):
        request = pick(self.approvals(), choice)
        status, allowed = {
            "expired": ("expired", request.status == "open" and request.lapsed),
            "void": ("void", request.status in ("open", "approved")),
            "decision": ("approved", request.shown_status == "open"),
        }[kind]
        stored = self.stored(request)
        facts = kinds.read(
            kind, {"request": stored.facts.request, "status": status, "signal": next(self.names)}
        )
        with refused_with(None if allowed else WriteConflict):
            self.wait(self.ledger.append([stored.follow(facts)]))
            self.run.close(request, kind, status)

    # Ending, and going back

    def undermined(self):
        return any(call.live and call.undermined for call in self.run.effects)

    @precondition(running)
    @rule(status=st.sampled_from(["failed", "completed"]), then_retry=st.booleans())
    def end(self, status, then_retry):
        status = "cancelled" if self.run.cancelling else status
        with pytest.raises(StaleEpoch):
            self.wait(runs.end(self.ledger, status, {}, self.run.epoch + 1))
        # The forks here are rehearsals, which may complete whatever is undone.
        held = status == "completed" and self.undermined() and not self.run.inherited
        with refused_with(StaleEpoch if held else None):
            self.wait(runs.end(self.ledger, status, {}, self.run.epoch))
            self.run.end(status)
        if then_retry and not held:
            self.retry()

    @precondition(lambda self: not self.running())
    @rule()
    def retry(self):
        with refused_with(Conflict if self.run.status != "failed" or self.undermined() else None):
            self.wait(runs.resume(self.ledger, Person("someone")))
            self.run.add("resumed", RUN)
            self.run.status = "running"

    @precondition(lambda self: self.run.effects and self.run.status != "cancelled")
    @rule(undo=st.booleans())
    def cancel(self, undo):
        with refused_with(Conflict if self.run.status == "completed" and not undo else None):
            self.wait(runs.cancel(self.ledger, Person("someone"), undo))
            self.run.cancel(undo)

    def choose_cut(self, choice):
        cut = pick(range(3, self.run.head + 1), choice)
        if self.run.lines[cut - 1].undone:
            return cut, InvalidInput
        return cut, Conflict if any(call.undermined for call in self.run.kept_by(cut)) else None

    @precondition(lambda self: self.run.calls or not self.running())
    @rule(choice=CHOICE, undo=st.booleans())
    def rollback(self, choice, undo):
        cut, error = self.choose_cut(choice)
        with refused_with(error):
            self.wait(rollback.rollback(self.ledger, cut, undo, Person("someone")))
            self.run.rollback(cut, undo)

    @precondition(lambda self: self.run.calls and len(self.family) < 3)
    @rule(choice=CHOICE, values=st.dictionaries(st.sampled_from(STEPS), VALUES, max_size=1))
    def fork(self, choice, values):
        cut, error = self.choose_cut(choice)
        child = self.run.fork(cut)
        with refused_with(error or (NotFound if values.keys() - child.current().keys() else None)):
            made = self.wait(
                rollback.fork(self.ledger, next(self.names), cut, values, {}, False, Person("someone"))
            )
            for name, value in values.items():
                child.correct(name, value)
            self.family.append((child, made.ledger(self.database)))
            self.run, self.ledger = self.family[-1]

    @precondition(lambda self: len(self.family) > 1)
    @rule(choice=CHOICE)
    def turn_to_a_relative(self, choice):
        self.run, self.ledger = pick(self.family, choice)

    # What must hold after every step

    @invariant()
    def the_ledger_has_no_gap_and_no_entry_changes(self):
        entries = self.wait(self.ledger.page())
        assert [(e.seq, e.kind, e.position, e.undone) for e in entries] == [
            (seq, line.kind, line.position, line.undone) for seq, line in enumerate(self.run.lines, 1)
        ]
        for entry in entries:
            now = (entry.at, entry.epoch, entry.stored_facts, entry.payload, entry.hash)
            assert self.first_seen.setdefault((self.ledger.run, entry.seq), now) == now

    @invariant()
    def the_run_and_its_requests_agree(self):
        run, model = self.wait(runs.current(self.ledger)), self.run
        for name in ("status", "cancelling", "epoch", "head", "inherited"):
            assert getattr(run, name) == getattr(model, name), name
        statuses = ("open", "approved", "rejected", "resolved", "used", "expired", "void")
        stored = self.wait(requests.of_run(self.ledger, *statuses))
        assert [(r.entry.seq, r.kind, r.status) for r in stored] == [
            (r.seq, r.kind, r.shown_status) for r in model.requests
        ]
        inbox = self.wait(requests.page(self.database, self.tenant, requests.Filter(), 0, 1000))
        assert len(inbox) == sum(r.shown_status == "open" for each, _ in self.family for r in each.requests)

    @invariant()
    def the_partitions_agree(self):
        found = self.wait(partitions.current(self.ledger, ["input", *STEPS]))
        assert {name: (w.facts.version, w.payload) for name, w in found.items()} == self.run.values()

    @invariant()
    def no_effect_is_forgotten(self):
        found = self.wait(effects.of_run(self.ledger))
        assert [(e.intent.seq, e.status, e.stands) for e in found] == [
            (call.attempts[0], call.fate, call.stands) for call in self.run.effects
        ]
        standing = [
            call.attempts[0] for call in self.run.effects if self.run.may_stand(call) and not call.live
        ]
        assert [effect.intent.seq for effect in self.wait(effects.rolled_back(self.ledger))] == standing

    @invariant()
    def no_debt_is_forgotten(self):
        owed = [call.attempts[0] for call in self.run.own_effects if call.outcome.debt == "open"]
        assert self.wait(debts.open_seqs(self.ledger)) == owed[::-1]

    @rule(choice=CHOICE)
    def the_past_reads_as_it_was(self, choice):
        seq = pick(range(1, self.run.head + 1), choice)
        found = self.wait(partitions.as_of(self.ledger, seq))
        assert {name: (w.facts.version, w.payload) for name, w in found.items()} == self.run.past[seq - 1]


def test_the_store_agrees_with_its_model(stack):
    effort = settings(
        max_examples=30, stateful_step_count=30, deadline=None, suppress_health_check=list(HealthCheck)
    )
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        database = runner.run(Database.connect(stack.env["PERDURE_DATABASE_URL"]))
        try:
            run_state_machine_as_test(lambda: LedgerMachine(database, runner.run), settings=effort)
        finally:
            runner.run(database.close())
