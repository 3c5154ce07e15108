"""A server for all of the model APIs, whose replies come from a function."""

import inspect
import json
import re
import socket
import threading
import time
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Self

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from perdure.messages.models import VARIABLES
from perdure.testing import reply
from perdure.testing.apis import anthropic, bedrock, chat, dialect, gemini, responses
from perdure.testing.apis.dialect import Dialect, Refused
from perdure.testing.reply import Raw, Reply
from perdure.testing.request import BYTES_PER_TOKEN, ModelRequest, find_fault

Answer = Reply | Raw | str
Responder = Callable[[ModelRequest], Answer | Awaitable[Answer]]
AgentScript = Responder | Sequence[Answer | Responder]
Script = AgentScript | Mapping[str, AgentScript]
"""What a `ScriptedModel` answers: a function of the `ModelRequest`, or a list with an answer for each turn.

A dict gives each agent, by name, its own function or list. An answer is text or a value from `reply`.
"""

_DIALECTS: dict[str, Dialect] = {
    "chat": chat,
    "responses": responses,
    "anthropic": anthropic,
    "gemini": gemini,
    "bedrock": bedrock,
}
_PATHS = {
    "chat": re.compile(r"/v1/chat/completions"),
    "responses": re.compile(r"/v1/responses"),
    "anthropic": re.compile(r"(?:/v1)?/v1/messages"),
    "gemini": re.compile(r"(?:/v1\w*)+/models/(?P<model>.+):(?:g|(?P<stream>streamG))enerateContent"),
    "bedrock": re.compile(r"(?:/v1)?/model/(?P<model>.+)/converse(?P<stream>-stream)?"),
}


class ScriptedModel:
    """A local server that answers from a script, so that tests need no real model.

    It speaks every API that `Model` does, and streams when asked to. One script serves them all.

    Use the `model` fixture, or `with ScriptedModel(script) as model`. It serves from a thread of its own,
    and the script runs on that thread's event loop, so a script that waits should be `async`.

    - `script`: the answers. See `Script`.
    - `window`: a request of more tokens than this is refused, as a real server would refuse it.
    - `record`: whether to keep each request in `model.requests`.
    - `port`: the loopback port to serve on. By default, any free one.

    `model.faults` lists the requests that were malformed, and the exceptions that the script raised.
    """

    def __init__(
        self, script: Script = (), *, window: int | None = None, record: bool = True, port: int = 0
    ) -> None:
        self.script = script
        self.window = window
        self.port = port
        self.requests: list[ModelRequest] = []
        self.faults: list[str] = []
        """Requests refused as malformed, and exceptions from the script."""
        self._record = record

    @property
    def url(self) -> str:
        """The server's address, for `Model(base_url=...)`."""
        return f"http://127.0.0.1:{self.port}/v1"

    @property
    def env(self) -> dict[str, str]:
        """The environment variables that make this server a worker's default model."""
        keys = {key: "scripted" for key, _ in VARIABLES.values()}
        return keys | {address: self.url for _, address in VARIABLES.values()} | {"PERDURE_MODEL": "scripted"}

    def __enter__(self) -> Self:
        listener = socket.create_server(("127.0.0.1", self.port), backlog=2048)
        # Headers and body are two writes, and Nagle's algorithm would hold the second for 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        config = uvicorn.Config(
            self._serve,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_keep_alive=600,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        while not self._server.started and self._thread.is_alive():
            time.sleep(0.002)
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = self._server.force_exit = True
        self._thread.join(10)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            answer = await self._respond(Request(scope, receive))
        except ClientDisconnect:
            return
        if isinstance(answer, Raw):
            answer = Response(answer.body, answer.status, answer.headers, "application/json")
        await answer(scope, receive, send)

    async def _respond(self, http: Request) -> Raw | Response:
        route = next(
            ((api, found) for api, path in _PATHS.items() if (found := path.fullmatch(http.scope["path"]))),
            None,
        )
        if http.method != "POST" or route is None:
            return reply.error(
                404, "The scripted model serves only the POST with which each API asks a model."
            )
        api, in_path = route[0], route[1].groupdict()
        try:
            body = await http.json()
        except ValueError:
            return self._refuse("The body is not valid JSON.")
        try:
            # Gemini and Bedrock name the model in the path.
            named = body | {"model": in_path["model"]} if "model" in in_path else body
            as_chat = _DIALECTS[api].as_chat(named)
        except Refused as error:
            return self._refuse(str(error))
        except (KeyError, TypeError, AttributeError) as error:
            return self._refuse(f"The request is not in the format of the API {api!r}: {error!r}.")
        if fault := find_fault(as_chat):
            return self._refuse(fault)
        stream = bool(in_path.get("stream") or body.get("stream"))
        request = ModelRequest(body, dict(http.headers), api, stream, None if api == "chat" else as_chat)
        if self._record:
            self.requests.append(request)
        if overflow := self._overflow(request, as_chat):
            return overflow
        try:
            answer = await _ask(self.script, request)
            return answer if isinstance(answer, Raw) else _response(_DIALECTS[api], request, named, answer)
        except Exception as error:
            # 400 and not 500, which would be retried: a broken script should fail its test at once.
            fault = f"The script failed for agent {request.agent!r}: {error!r}"
            self.faults.append(f"{fault}\n{traceback.format_exc()}")
            return reply.error(400, fault, code="script_failed")

    def _overflow(self, request: ModelRequest, as_chat: dict[str, Any]) -> Raw | None:
        if self.window is None:
            return None
        reserved = as_chat.get("max_completion_tokens") or as_chat.get("max_tokens") or 0
        wanted = request.tokens + reserved
        if wanted <= self.window:
            return None
        message = f"This model's maximum context length is {self.window} tokens, but you requested {wanted}."
        return reply.error(400, message, code="context_length_exceeded")

    def _refuse(self, fault: str) -> Raw:
        self.faults.append(fault)
        return reply.error(400, fault, code="malformed_request")


async def _ask(script: Script, request: ModelRequest) -> Reply | Raw:
    if isinstance(script, Mapping):
        if request.agent not in script:
            raise LookupError(f"it has entries only for {list(script)}")
        script = script[request.agent]
    chosen: Answer | Responder
    if callable(script):
        chosen = script
    elif request.turn < len(script):
        chosen = script[request.turn]
    else:
        raise LookupError(f"it has no answer for turn {request.turn}; the last results: {request.results}")
    outcome = chosen(request) if callable(chosen) else chosen
    answer = await outcome if inspect.isawaitable(outcome) else outcome
    return Reply(answer) if isinstance(answer, str) else answer


def _response(api: Dialect, request: ModelRequest, body: dict[str, Any], given: Reply) -> Raw | Response:
    calls = [
        dialect.Call(
            f"call_{request.turn}_{index}" if call.id is None else call.id, call.name, call.argument_text
        )
        for index, call in enumerate(given.tool_calls)
    ]
    written = json.dumps([given.content, given.thinking, [vars(call) for call in calls]])
    answer = dialect.Answer(
        body, given, calls, *(given.usage or (request.tokens, len(written) // BYTES_PER_TOKEN))
    )
    if not request.stream:
        return Raw(200, json.dumps(api.whole(answer)).encode())
    content, ending = api.streamed(answer)

    async def events() -> AsyncIterator[bytes]:
        for event in content:
            yield event
        if given.before_end:
            await given.before_end()
        if not given.breaks_off:
            yield b"".join(ending)

    kind = "application/vnd.amazon.eventstream" if request.api == "bedrock" else "text/event-stream"
    return StreamingResponse(events(), media_type=kind)
