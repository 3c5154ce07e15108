"""The messages of a prompt, and the references by which the ledger records them.

A prompt is stored as references to entries, so that storage grows with the run and not with its square.
How a reference is rendered is therefore part of the stored format, and must not change.
"""

import bisect
from dataclasses import dataclass, field
from typing import Any

from perdure.store import payloads

# In bytes. An agent must page through a cut result anyway, so a longer excerpt would waste the window.
_LONGEST_EXCERPT = 32_000
# About what an image or one page takes. From the next turn on, the server's own count is used.
_FILE_WEIGHT = 4500


def wire(value: Any) -> bytes:
    """Encode JSON for a request. Model servers refuse half a surrogate pair, so one is sent as `?`."""
    return payloads.as_text(value).encode(errors="replace")


def request_body(messages: list[bytes], setup: dict[str, Any]) -> bytes:
    """Join encoded messages and the rest of a request, so that no message is serialised on every turn."""
    return b'{"messages":[%b],%b' % (b",".join(messages), wire(setup)[1:])


def size(text: str) -> int:
    """Return the number of bytes that a text adds to a request."""
    return len(wire(text)) - 2


def fitting(text: str, room: int) -> int:
    """Return how many of a text's first characters fit in `room` bytes."""
    head = text[: max(room, 0)]
    if (excess := size(head) - room) <= 0:
        return len(head)
    # Every character takes at least a byte, so dropping `excess` of them is sure to be enough.
    sure = max(len(head) - excess, 0)
    return bisect.bisect_right(range(len(head)), room, sure + 1, key=lambda count: size(head[:count])) - 1


def clip(text: str, room: int) -> str:
    """Shorten a text to `room` bytes, ending it with "..." if it is cut."""
    return text if size(text[: room + 1]) <= room else text[: fitting(text, room - 3)] + "..."


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else payloads.as_text(value)


def cut_note(seq: int, length: int) -> str:
    """Return the note that tells a model that a text was cut, and how to read all of it."""
    return f"\n[Cut here. The whole has {length} characters: recall(entry={seq}) reads it.]"


@dataclass(frozen=True, slots=True)
class Part:
    """One message of a prompt, with its encoded bytes (`wire`) and the form in which it is stored (`ref`).

    `ref` is an entry's number, `[number, characters kept]` for a cut result, or the message itself.
    """

    ref: Any
    message: dict[str, Any]
    wire: bytes
    # For a tool's result: its entry, and the length of the whole.
    seq: int = 0
    length: int = 0
    # For a model's reply: its payload in the ledger, and the API and name of the model that wrote it.
    recorded: dict[str, Any] | None = None
    author: tuple[str, str] | None = None
    # What it takes of the window beyond its text, in bytes: for files, and for thinking that is sent back.
    weight: int = 0
    size: int = field(init=False)
    call_ids: tuple[str, ...] = field(init=False)

    def __post_init__(self) -> None:
        # These are summed and gathered over the whole prompt on every turn.
        object.__setattr__(self, "size", len(self.wire) + 1 + self.weight)
        object.__setattr__(self, "call_ids", tuple(call["id"] for call in self.message.get("tool_calls", ())))

    @property
    def is_cut(self) -> bool:
        return isinstance(self.ref, list)

    def within(self, room: int) -> "Part":
        """Return this part cut to `room` bytes, or as near as possible. Only a tool's result can be cut."""
        if self.size <= room or not self.seq:
            return self
        kept = self.message["content"][: self.ref[1] if self.is_cut else None]
        bare = _cut(self.seq, self.message["tool_call_id"], "", self.length)
        shorter = _cut(
            self.seq, self.message["tool_call_id"], kept[: fitting(kept, room - bare.size)], self.length
        )
        return min(self, shorter, key=lambda part: part.size)


def literal(role: str, content: str, files: list[dict[str, str]] | None = None) -> Part:
    """Make a message that is stored as itself, not as a reference to an entry.

    Each of `files` is `{"path", "sha256", "media_type"}`. Its bytes are added when the message is sent.
    """
    message = {"role": role, "content": content, **({"files": files} if files else {})}
    return Part(message, message, wire(message), weight=_FILE_WEIGHT * len(files or ()))


def reply(seq: int, recorded: dict[str, Any], author: tuple[str, str] | None = None) -> Part:
    """Make the assistant's message from the model reply that the entry `seq` records."""
    message = {"role": "assistant", "content": recorded["content"], **recorded.get("extra", {})}
    calls = [
        {
            "id": call["id"],
            "type": "function",
            # Servers refuse a history that holds arguments they can't parse.
            "function": {"name": call["name"], "arguments": "{}" if "problem" in call else call["arguments"]},
            **call.get("extra", {}),
        }
        for call in recorded["calls"]
    ]
    if calls:
        message["tool_calls"] = calls
    elif message["content"] is None:
        message["content"] = ""
    weight = len(recorded.get("thinking", "")) if "native" in recorded else 0
    return Part(seq, message, wire(message), recorded=recorded, author=author, weight=weight)


def result(seq: int, call_id: str, value: Any, kept: int | None = None) -> Part:
    """Make a tool's message from the result in the entry `seq`, cut to `kept` characters if that is given."""
    text = text_of(value)
    if kept is not None:
        return _cut(seq, call_id, text[:kept], len(text))
    message = {"role": "tool", "tool_call_id": call_id, "content": text}
    return Part(seq, message, wire(message), seq, len(text))


def _cut(seq: int, call_id: str, kept: str, length: int) -> Part:
    message = {"role": "tool", "tool_call_id": call_id, "content": kept + cut_note(seq, length)}
    return Part([seq, len(kept)], message, wire(message), seq, length)


def shares(sizes: list[int], room: int) -> list[int]:
    """Divide `room` among items of these sizes. Small ones get all they need, and large ones equal shares."""
    given = [0] * len(sizes)
    order = sorted(range(len(sizes)), key=sizes.__getitem__)
    for place, index in enumerate(order):
        given[index] = min(sizes[index], max(room, 0) // (len(order) - place))
        room -= given[index]
    return given


def within(parts: list[Part], room: int) -> list[Part]:
    """Cut the tool results among `parts`, so that all fit in `room` bytes or come as near as possible."""
    if total(parts) <= room:
        return parts
    floors = [part.within(0).size for part in parts]
    extra = shares([part.size - floor for part, floor in zip(parts, floors, strict=True)], room - sum(floors))
    return [part.within(floor + more) for part, floor, more in zip(parts, floors, extra, strict=True)]


def admitted(turn: list[Part], room: int) -> list[Part]:
    """Return a new turn as it enters a context that has `room` bytes for turns.

    Its results stay whole if they take at most half of the room, and are cut to excerpts otherwise.
    """
    uncuttable = total([part for part in turn if not part.seq])
    if total(turn) - uncuttable <= room // 2:
        return turn
    return within(turn, uncuttable + min(room // 2, _LONGEST_EXCERPT))


def total(parts: list[Part]) -> int:
    return sum(part.size for part in parts)
