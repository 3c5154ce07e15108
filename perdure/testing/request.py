"""A request as a script sees it, and the faults that a real server would refuse."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

Message = dict[str, Any]

BYTES_PER_TOKEN = 4
_FILE_TOKENS = 1000


@dataclass(frozen=True)
class ModelRequest:
    """One request to a `ScriptedModel`. A script function is given it, and `model.requests` keeps it."""

    body: dict[str, Any]
    headers: Mapping[str, str]
    """Names are in lower case."""
    api: str = "chat"
    stream: bool = False
    """Whether the reply is to be streamed."""
    as_chat: dict[str, Any] | None = field(default=None, repr=False)
    """For another API than `chat`, the body as Chat Completions would have it."""

    @property
    def model(self) -> str:
        """The name of the model that is asked."""
        return str((self.as_chat or self.body)["model"])

    @property
    def files(self) -> list[tuple[str, bytes]]:
        """The media type and the bytes of each image and PDF in the prompt, in order."""
        blocks = [b for m in self.messages if isinstance(m.get("content"), list) for b in m["content"]]
        urls = [
            b["image_url"]["url"] if "image_url" in b else b["file"]["file_data"]
            for b in blocks
            if _is_file(b)
        ]
        split = [url.removeprefix("data:").split(";base64,") for url in urls]
        return [(media_type, base64.b64decode(data)) for media_type, data in split]

    @property
    def agent(self) -> str:
        """The name of the agent that is asking."""
        return unquote(self.headers.get("x-perdure-agent", ""))

    @property
    def run(self) -> str:
        """The id of the run that the agent is in."""
        return unquote(self.headers.get("x-perdure-run", ""))

    @property
    def step(self) -> str:
        """The agent's path in the run, such as `draft[3]` for item 3 of an `Each`."""
        return unquote(self.headers.get("x-perdure-step", ""))

    @property
    def messages(self) -> list[Message]:
        """The prompt, as messages in the Chat Completions format, whichever API carried it."""
        messages: list[Message] = (self.as_chat or self.body)["messages"]
        return messages

    @property
    def tools(self) -> list[str]:
        """The names of the tools that the model may call."""
        return [tool["function"]["name"] for tool in (self.as_chat or self.body).get("tools") or []]

    @property
    def turn(self) -> int:
        """The agent's turn, from 0. It keeps counting after a rebuild has dropped earlier replies."""
        if "x-perdure-turn" in self.headers:
            return int(self.headers["x-perdure-turn"])
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def text(self) -> str:
        """The text of all the messages, joined by newlines."""
        return "\n".join(_content(message) for message in self.messages)

    @property
    def results(self) -> list[str]:
        """The results of the tools that the model's previous reply called, in the order sent."""
        results: list[str] = []
        for message in reversed(self.messages):
            if message["role"] == "assistant":
                break
            if message["role"] == "tool":
                results.insert(0, _content(message))
        return results

    @property
    def tokens(self) -> int:
        """An estimate of the prompt, at four bytes of JSON to a token and 1,000 tokens to a file."""
        messages = [
            m | {"content": _content(m)} if isinstance(m.get("content"), list) else m for m in self.messages
        ]
        prompt = json.dumps([messages, (self.as_chat or self.body).get("tools")], ensure_ascii=False)
        return len(prompt.encode(errors="replace")) // BYTES_PER_TOKEN + _FILE_TOKENS * len(self.files)


def find_fault(body: Any) -> str | None:
    """Return why a real server would refuse this request with status 400, or None if it would not."""
    try:
        if not body["model"] or not body["messages"]:
            return "'model' and 'messages' must not be empty."
        if body.get("tools") == []:
            return "'tools' must not be an empty list."
        return _history_fault(body["messages"])
    except (KeyError, TypeError, AttributeError) as error:
        return f"The request is not in the Chat Completions format: {error!r}."


def _history_fault(messages: list[Message]) -> str | None:
    seen: set[str] = set()
    unanswered: set[str] = set()
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                return f"messages[{index}] answers no open tool call: {message['tool_call_id']!r}."
            unanswered.remove(message["tool_call_id"])
            continue
        if unanswered:
            break
        if message.get("content") is None and not message.get("tool_calls"):
            return f"messages[{index}] has neither content nor tool calls."
        for call in message.get("tool_calls") or []:
            if not call["id"] or call["id"] in seen:
                return f"messages[{index}] has an empty or duplicate tool call id: {call['id']!r}."
            try:
                json.loads(call["function"]["arguments"])
            except ValueError:
                return f"messages[{index}] has tool call arguments that are not valid JSON."
            seen.add(call["id"])
            unanswered.add(call["id"])
    return f"These tool calls have no result: {sorted(unanswered)}." if unanswered else None


def _content(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def _is_file(block: Message) -> bool:
    return block.get("type") in ("image_url", "file")
