"""Reads an agent's prompt at one turn back from the ledger.

Each model call's intent is a `Frame`, which lists the messages added since the turn before. When the context
is rebuilt, the frame's `base` is its own turn and it lists all of them. A `Setup` entry at that turn holds
the rest of the request.
"""

from dataclasses import dataclass
from typing import Any

from perdure.context import adapting, hosted, parts
from perdure.context.parts import Part
from perdure.errors import NotFound
from perdure.messages.positions import position_of, split_position
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import Entry, Stream


@dataclass(frozen=True)
class Conversation:
    """The prompt of one turn: its messages (`parts`) and the rest of the request (`setup`)."""

    frame: Entry[kinds.Frame]
    # The `rebuild` entry of the frame's base. Its facts are the limits in force.
    rebuild: Entry[kinds.Rebuild]
    setup: dict[str, Any]
    parts: list[Part]

    @property
    def turn(self) -> int:
        return self.frame.facts.turn

    def outgoing(self) -> list[Part]:
        """Return the messages as this turn's model gets them."""
        return adapting.adapted(self.parts, self.rebuild, has_tools="tools" in self.setup)

    def body(self) -> bytes:
        """Return the request as JSON in the Chat Completions format, with its files only named."""
        return parts.request_body([part.wire for part in self.outgoing()], self.setup)

    def turns(self) -> list[list[Part]]:
        """Group the parts by turn: each reply of the model, with the messages that followed it."""
        found: list[list[Part]] = []
        for part in self.parts:
            if part.message["role"] == "assistant":
                found.append([])
            if found:
                found[-1].append(part)
        return found

    def call_ids(self) -> set[str]:
        return {each for part in self.parts for each in part.call_ids}


def frame_of(stream: Stream) -> Entry[kinds.Frame] | None:
    """Return the entry that describes the prompt which was last sent in a turn, if there is one."""
    return stream.last(kinds.Frame)


def reply_part(reply: Entry[kinds.ModelReply]) -> Part:
    """Return a recorded reply as a part of a prompt."""
    facts = reply.facts
    return parts.reply(reply.seq, reply.payload, (facts.api, facts.model) if facts.model else None)


def pack(added: list[Part]) -> tuple[list[Any] | None, Any]:
    """Return a frame's `add` and its payload for these parts.

    References to entries fit in `add`. Literal text must be erasable, so it puts the list in the payload.
    """
    refs = [part.ref for part in added]
    return (None, refs) if any(isinstance(ref, dict) for ref in refs) else (refs, ...)


def call_index(completion: Entry) -> int:
    """Return a tool call's place in the model's reply, from its position."""
    return split_position(completion.position)[1] or 0


async def load(ledger: Ledger, path: str, turn: int) -> Conversation:
    """Read the prompt of an agent's turn. Raises `NotFound` if that turn has made no model call."""
    frame = frame_of(await ledger.stream(position_of(path, turn)))
    if frame is None:
        raise NotFound(f"{path} has made no model call in turn {turn}.")
    streams = await ledger.streams(*(position_of(path, t) for t in range(frame.facts.base, turn + 1)))
    if isinstance(frame.facts, kinds.HostedFrame):
        return await _load_hosted(ledger, frame, streams)
    frames = [each for stream in streams if (each := frame_of(stream))]
    refs = [ref for each in frames for ref in (each.payload if each.facts.add is None else each.facts.add)]
    wanted = [ref[0] if isinstance(ref, list) else ref for ref in refs if not isinstance(ref, dict)]
    entries = {entry.seq: entry for entry in await ledger.numbered(wanted)}

    found: list[Part] = []
    calls: list[dict[str, Any]] = []
    for ref in refs:
        if isinstance(ref, dict):
            found.append(parts.literal(**ref))
            continue
        seq, kept = ref if isinstance(ref, list) else (ref, None)
        entry = entries[seq]
        if isinstance(entry.facts, kinds.ModelReply):
            calls = entry.payload["calls"]
            found.append(reply_part(entry.expect(kinds.ModelReply)))
        else:
            found.append(parts.result(seq, calls[call_index(entry)]["id"], entry.payload, kept))
    setup = [entry for stream in streams for entry in stream.all(kinds.Setup)][-1]
    return Conversation(frame, streams[0].all(kinds.Rebuild)[-1], setup.payload, found)


async def _load_hosted(ledger: Ledger, frame: Entry[kinds.Frame], turns: list[Stream]) -> Conversation:
    sent = hosted.sent_at(frame.facts.turn, turns.__getitem__)
    setup = {name: value for name, value in sent.setup.items() if value}
    system = [{"role": "system", "content": setup.pop("instructions")}] if "instructions" in setup else []
    start, *_ = await ledger.of_steps("agent", [frame.step or ""])
    found = [Part(message, message, parts.wire(message)) for message in (*system, *sent.messages)]
    return Conversation(frame, start.expect(kinds.Rebuild), setup, found)
