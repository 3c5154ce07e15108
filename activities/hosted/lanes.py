"""Gives each call of a loop its position, and answers it from the record or has it made."""

import contextvars
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from perdure.activities.hosted import model_calls, tool_calls
from perdure.activities.hosted.loop import Asked, Loop
from perdure.activities.hosted.model_calls import Conversation
from perdure.definitions.sandboxes import SANDBOX_TOOLS
from perdure.frameworks import interface
from perdure.frameworks.interface import Answer, Json, ModelCall, ToolCall, Unsupported
from perdure.messages import outcomes
from perdure.messages.outcomes import PendingCall
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Entry


class Lane:
    """One conversation of a hosted loop. `interface.Lane` describes its methods.

    The agent's own lane is named "". That of an agent which the call `3.0` runs has a name that starts so.
    """

    def __init__(self, loop: Loop, name: str = "") -> None:
        self._loop, self._record = loop, loop.record
        # The agent's own lane writes as its activity does, which therefore commits any reply that it holds.
        is_own = not name and loop.upto is None
        self._talk = Conversation(
            name, loop.ctx.carrier if is_own else loop.ctx.runtime.carrier(loop.ctx.input)
        )
        has_vm = loop.ctx.sandbox and not name
        self.extra_tools = [tool.schema["function"] for tool in SANDBOX_TOOLS.values()] if has_vm else []
        # The calls in the last reply, and how often the loop has asked for each.
        self._calls: list[Json] = []
        self._times: Counter[int] = Counter()
        self._branches: Counter[str] = Counter()
        self._is_asking = False

    def branch(self, agent: str) -> "Lane":
        self._branches[agent] += 1
        return Lane(self._loop, f"{self._talk.lane}/{agent}#{self._branches[agent]}")

    @property
    def is_replaying(self) -> bool:
        turn = self._record.turn_of(self._talk.lane, self._talk.number)
        return turn is not None and self._record.stream(turn).last(kinds.ModelReply) is not None

    async def model(self, call: ModelCall) -> Json:
        loop, talk = self._loop, self._talk
        await loop.admit()
        if self._is_asking:
            await loop.halt(Unsupported("it makes two model calls at once in one conversation"))
        if talk.turn is not None and (why := loop.skipped(self._record.within[talk.turn])):
            await loop.halt(why)
        self._is_asking = True
        try:
            turn, reply = await self._reply(call)
        finally:
            self._is_asking = False
        loop.answered.add(reply.position)
        talk.turn, talk.number = turn, talk.number + 1
        self._calls, self._times = reply.payload["calls"], Counter()
        loop.expected[talk.lane] = set(range(len(self._calls)))
        talk.call_ids.update(each["id"] for each in self._calls)
        own: Json = reply.payload[model_calls.OWN]
        return own

    async def _reply(self, call: ModelCall) -> tuple[int, Entry[kinds.ModelReply]]:
        loop, talk = self._loop, self._talk
        while True:
            turn = self._record.turn_of(talk.lane, talk.number)
            reply = None if turn is None else self._record.stream(turn).last(kinds.ModelReply)
            if loop.upto is not None and (turn is None or not reply or turn > loop.upto):
                await loop.hang()
            if turn is not None and reply:
                if (size := self._record.frame(turn).facts.size) != call.size:
                    how = f"it sends {call.size} messages to the model, where it sent {size}"
                    await loop.halt(loop.differs(reply.position, how))
                return turn, reply
            outcome = await loop.serve(model_calls.attempt(loop, talk, call, contextvars.copy_context()))
            if isinstance(outcome, Exception):
                raise outcome
            if not isinstance(outcome, outcomes.Done):
                await loop.halt(outcome)

    async def tool(self, call: ToolCall) -> Answer:
        loop = self._loop
        await loop.admit()
        place = next((n for n, each in enumerate(self._calls) if each["id"] == call.id), None)
        if place is None:
            await loop.halt(Unsupported(f"it calls {call.name}, and no reply of its model asked for that"))
        loop.expected[self._talk.lane].discard(place)
        asked, done = await self._result(call, place)
        if tool_calls.wants_approval(done):
            asked, done = await self._result(replace(call, needs_approval=True), place)
        if done.facts.outcome not in ("ok", "simulated"):
            return Answer(str(done.payload), failed=True)
        if not tool_calls.runs_agent(loop.hosted, call):
            return Answer(done.payload)
        return Answer(None, nested=self._nested(asked, place))

    async def _result(self, call: ToolCall, place: int) -> tuple[Asked, Entry[kinds.Completion]]:
        """Settle a call. If the loop asks for it once more, it gets a position past those of the reply."""
        loop, talk = self._loop, self._talk
        assert talk.turn is not None
        index = place + len(self._calls) * self._times[place]
        self._times[place] += 1
        asked = Asked(call, talk.turn, index, contextvars.copy_context())
        stream = self._record.stream(talk.turn, index)
        position, was = stream.position, self._record.tool_at(stream.position) or call.name
        if was != call.name:
            await loop.halt(loop.differs(position, f"it calls {call.name}, where it called {was}"))
        loop.asked[position] = asked
        # A completion leaves its stream again if it was held, and its commit was refused.
        while not stream.last(kinds.Completion):
            await self._settle(asked, position)
            stream = self._record.stream(talk.turn, index)
        for entry in stream.all(kinds.DependenciesChanged) if position not in loop.made else ():
            loop.deps.apply(entry)
        talk.edits += [(call, entry) for entry in stream if entry.kind == "edit"]
        if not any(each.facts.effect == "read" for each in stream.all(kinds.Intent)):
            del loop.asked[position]
        loop.answered.add(position)
        return asked, stream.all(kinds.Completion)[-1]

    async def _settle(self, asked: Asked, position: str) -> None:
        loop, talk, name = self._loop, self._talk, asked.call.name
        if self._record.turn_of(talk.lane, talk.number) is not None:
            await loop.halt(loop.differs(position, f"it calls {name}, where it went on without that call"))
        self._record.expect(asked.turn, asked.index)
        if loop.upto is not None:
            await loop.hang()
        in_vm = {each["name"] for each in self.extra_tools}
        # The workflow runs a reply's calls in order if any is a VM's.
        if not any(each["name"] in in_vm for each in self._calls):
            carrier = talk.carrier if len(self._calls) == 1 else None
            outcome = await loop.serve(tool_calls.attempt(loop, asked, carrier))
            if isinstance(outcome, outcomes.Done):
                return
            if not isinstance(outcome, outcomes.Park | outcomes.Wait | outcomes.Blocked):
                await loop.halt(outcome)
            self._note_wait(asked, position, outcome)
        via: Any = "vm" if name in in_vm else "ordinary"
        loop.pending.append(PendingCall(name=name, via=via, turn=asked.turn, index=asked.index))
        await loop.hang()

    def _note_wait(self, asked: Asked, position: str, outcome: outcomes.Outcome) -> None:
        """Keep the outcome of a call whose request has just opened. The workflow is about to ask for it."""
        ctx, entries = self._loop.ctx, self._record.stream(asked.turn, asked.index).entries
        if isinstance(outcome, outcomes.Wait) and entries and entries[-1].kind == "request":
            ctx.runtime.left_waiting[ctx.run_uid, position] = entries[-1].seq, outcome

    @contextmanager
    def _nested(self, asked: Asked, place: int) -> Iterator[None]:
        agent, adapter = self._loop.hosted.nested.get(asked.call.name, (None, None))
        name, expected = f"{asked.turn}.{asked.index}", self._loop.expected
        expected[self._talk.lane].add(place)
        with interface.in_lane(Lane(self._loop, name)), adapter.hosting(agent) if adapter else nullcontext():
            yield
        expected[self._talk.lane].discard(place)
        for ended in [lane for lane in expected if lane.partition("/")[0] == name]:
            del expected[ended]
