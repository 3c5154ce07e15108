"""Joins the chunks of a streamed chat completion into the completion that they stand for."""

from typing import Any

from perdure.activities.llm.providers.interface import UNFINISHED, Json, Request

_OPEN, _CLOSE = "<think>", "</think>"
_TEXT_FIELDS = ("reasoning_content", "reasoning", "refusal")


class StreamedCompletion:
    """Takes chunks in order, and passes their text on to the request's listener."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._message: Json = {"content": None}
        self._calls: list[Json] = []
        # The call that each index last stood for.
        self._by_index: dict[Any, Json] = {}
        self._choice: Json = {"finish_reason": UNFINISHED}
        self._usage: Any = None
        self._tags = _ThinkTags(request)

    def add(self, chunk: Json) -> None:
        self._usage = chunk.get("usage") or self._usage
        for choice in chunk.get("choices") or ():
            # `message` is what a server sends that ignores `stream`.
            self._add_delta(choice.get("delta") or choice.get("message") or {})
            if choice.get("finish_reason") or "message" in choice:
                self._choice["finish_reason"] = choice.get("finish_reason")
            if choice.get("error"):
                self._choice["error"] = choice["error"]
        # A few servers give no reason, and end with a chunk that has only the usage.
        if chunk.get("usage") and not chunk.get("choices") and self._choice["finish_reason"] == UNFINISHED:
            self._choice["finish_reason"] = "stop"

    def completion(self) -> Json:
        message = self._message | {"tool_calls": self._calls}
        return {"choices": [self._choice | {"message": message}], "usage": self._usage}

    def _add_delta(self, delta: Json) -> None:
        message = self._message
        for name in _TEXT_FIELDS:
            if isinstance(delta.get(name), str):
                message[name] = message.get(name, "") + delta[name]
        self._request.tell("thinking", delta.get("reasoning_content") or delta.get("reasoning"))
        for name in ("reasoning_details", "thinking_blocks"):
            for piece in delta.get(name) or ():
                _add_reasoning(message.setdefault(name, []), piece)
        if delta.get("extra_content"):
            message["extra_content"] = delta["extra_content"]
        self._add_content(delta.get("content"))
        for piece in delta.get("tool_calls") or ():
            self._add_call(piece)

    def _add_content(self, content: str | list[Json] | None) -> None:
        so_far = self._message["content"]
        if isinstance(content, str) and not isinstance(so_far, list):
            self._message["content"] = (so_far or "") + content
            self._tags.add(content)
        elif content:
            # Mistral sends a list of blocks while the model thinks, and plain text afterwards.
            blocks = self._message["content"] = _as_blocks(so_far)
            for block in _as_blocks(content):
                self._request.tell("text", block.get("text"))
                for thought in _as_blocks(block.get("thinking")):
                    self._request.tell("thinking", thought.get("text"))
                kind = block["type"]
                if blocks and blocks[-1]["type"] == kind and kind in ("text", "thinking"):
                    blocks[-1] |= block | {kind: blocks[-1][kind] + block[kind]}
                else:
                    blocks.append(block)

    def _add_call(self, piece: Json) -> None:
        function, call = piece.get("function") or {}, self._by_index.get(piece.get("index"))
        # Some servers give every call the index 0, or none, and send each call in one piece.
        another = call and function.get("name") and call["function"]["name"] and (
            (piece.get("id") or call["id"]) != call["id"] or ("index" not in piece and not piece.get("id"))
        )  # fmt: skip
        if call is None or another:
            call = self._by_index[piece.get("index")] = {
                "id": None,
                "function": {"name": "", "arguments": ""},
            }
            self._calls.append(call)
        call["id"] = call["id"] or piece.get("id")
        call["extra_content"] = piece.get("extra_content") or call.get("extra_content")
        call["function"]["name"] = call["function"]["name"] or function.get("name")
        if isinstance(arguments := function.get("arguments"), str):
            call["function"]["arguments"] += arguments
        elif arguments is not None:
            call["function"]["arguments"] = arguments


def _as_blocks(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return list(content or ())


def _add_reasoning(blocks: list[Json], piece: Json) -> None:
    """Add a piece to the block that it continues. Its signature comes last, and ends the block."""
    last = blocks[-1] if blocks else {}
    same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
    if not (last and same) or last.get("signature") or "data" in piece:
        blocks.append(dict(piece))
        return
    for key, value in piece.items():
        if key in ("text", "summary", "thinking"):
            last[key] = (last.get(key) or "") + (value or "")
        elif value:
            last[key] = value


class _ThinkTags:
    """Tells thinking in a leading `<think>` from the answer, though a tag may be split between chunks."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._state = "start"
        self._held = ""

    def add(self, text: str) -> None:
        self._held += text
        if self._state == "start":
            start = self._held.lstrip()
            if start.startswith(_OPEN):
                self._state, self._held = "thinking", start.removeprefix(_OPEN)
            elif not _OPEN.startswith(start):
                self._state = "answer"
        if self._state == "thinking":
            thought, closed, self._held = self._held.partition(_CLOSE)
            if closed:
                self._state = "after thinking"
            else:
                thought, self._held = thought[: -len(_CLOSE)], thought[-len(_CLOSE) :]
            self._request.tell("thinking", thought)
        if self._state == "after thinking":
            self._held = self._held.lstrip()
            self._state = "answer" if self._held else self._state
        if self._state == "answer":
            self._request.tell("text", self._held)
            self._held = ""
