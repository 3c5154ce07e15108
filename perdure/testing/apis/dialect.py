"""What the scripted model needs of each API, and what the APIs' modules share."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass
from typing import Any, Protocol

from perdure.testing.reply import Reply

Json = dict[str, Any]


class Refused(Exception):
    """A real server would answer this request with status 400."""


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str

    @property
    def parsed(self) -> Any:
        """The arguments for an API that sends them as an object."""
        return json.loads(self.arguments)


@dataclass(frozen=True)
class Answer:
    """A script's reply, with its ids and counts filled in. `body` is the request's."""

    body: Json
    reply: Reply
    calls: list[Call]
    prompt_tokens: int
    completion_tokens: int

    def finish(self, usual: str, names: dict[str, str]) -> str:
        """The API's own word for how the reply ends. A word that is not in `names` is sent as it is."""
        given = self.reply.finish_reason
        return usual if given in (None, "stop", "tool_calls") else names.get(given or "", given or "")


class Dialect(Protocol):
    """The module for one API."""

    def as_chat(self, body: Json) -> Json:
        """Return the request in the Chat Completions format. Raises `Refused` as a real server would."""

    def whole(self, answer: Answer) -> Json:
        """Return the response's body."""

    def streamed(self, answer: Answer) -> tuple[list[bytes], list[bytes]]:
        """Return the events of a stream: those that carry the content, and those that end it."""


def words(text: str | None) -> list[str]:
    """Split a text into the pieces in which it is streamed."""
    return re.findall(r"\s*\S+|\s+", text or "")


def sse(data: Json, named: bool = False) -> bytes:
    return (f"event: {data.get('type')}\n" * named + f"data: {json.dumps(data)}\n\n").encode()


def signature(*signed: Any) -> str:
    return base64.b64encode(hashlib.sha256(json.dumps(signed, sort_keys=True).encode()).digest()).decode()


def chat_tool(name: str, description: str, parameters: Json) -> Json:
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def chat_call(id: str, name: str, arguments: Any) -> Json:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def chat_file(url: str) -> Json:
    is_image = url.startswith("data:image/")
    return (
        {"type": "image_url", "image_url": {"url": url}}
        if is_image
        else {"type": "file", "file": {"file_data": url}}
    )


class ChatMessages:
    """Builds Chat Completions messages from another API's blocks."""

    def __init__(self, system: str) -> None:
        self.messages: list[Json] = [{"role": "system", "content": system}]

    def text(self, role: str, text: str) -> None:
        if not text:
            raise Refused("A block of text must not be empty.")
        self.messages.append({"role": role, "content": text})

    def file(self, url: str) -> None:
        self.messages.append({"role": "user", "content": [chat_file(url)]})

    def call(self, id: str, name: str, arguments: Any) -> None:
        if self.messages[-1]["role"] != "assistant":
            self.messages.append({"role": "assistant", "content": None})
        self.messages[-1].setdefault("tool_calls", []).append(chat_call(id, name, arguments))

    def result(self, id: str, text: str) -> None:
        self.messages.append({"role": "tool", "tool_call_id": id, "content": text})

    def request(self, body: Json, tools: list[Json], reply_tokens: int | None) -> Json:
        chat = {"model": body["model"], "messages": self.messages, "max_tokens": reply_tokens}
        return chat | ({"tools": tools} if tools else {})
