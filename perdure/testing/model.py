"""An OpenAI-compatible Chat Completions server whose replies come from a function."""

import inspect
import json
import socket
import threading
import time
import traceback
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Self

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from perdure.testing import reply
from perdure.testing.reply import Raw, Reply
from perdure.testing.request import BYTES_PER_TOKEN, ModelRequest, find_fault

Answer = Reply | Raw | str
Responder = Callable[[ModelRequest], Answer | Awaitable[Answer]]
AgentScript = Responder | Sequence[Answer | Responder]
Script = AgentScript | Mapping[str, AgentScript]
"""What a `ScriptedModel` answers: a function of the `ModelRequest`, or a list with an answer for each turn.

A dict gives each agent, by name, its own function or list. An answer is text or a value from `reply`.
"""


class ScriptedModel:
    """A local Chat Completions server that answers from a script, so that tests need no real model.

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
        return {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "scripted", "PERDURE_MODEL": "scripted"}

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
            raw = await self._respond(Request(scope, receive))
        except ClientDisconnect:
            return
        await Response(raw.body, raw.status, raw.headers, "application/json")(scope, receive, send)

    async def _respond(self, http: Request) -> Raw:
        if (http.method, http.scope["path"]) != ("POST", "/v1/chat/completions"):
            return reply.error(404, "The scripted model serves only POST /v1/chat/completions.")
        try:
            body = await http.json()
        except ValueError:
            return self._refuse("The body is not valid JSON.")
        if fault := find_fault(body):
            return self._refuse(fault)
        request = ModelRequest(body, dict(http.headers))
        if self._record:
            self.requests.append(request)
        if overflow := self._overflow(request):
            return overflow
        try:
            answer = await _ask(self.script, request)
            return answer if isinstance(answer, Raw) else _completion(request, answer)
        except Exception as error:
            # 400 and not 500, which would be retried: a broken script should fail its test at once.
            fault = f"The script failed for agent {request.agent!r}: {error!r}"
            self.faults.append(f"{fault}\n{traceback.format_exc()}")
            return reply.error(400, fault)

    def _overflow(self, request: ModelRequest) -> Raw | None:
        if self.window is None:
            return None
        reserved = request.body.get("max_completion_tokens") or request.body.get("max_tokens") or 0
        wanted = request.tokens + reserved
        if wanted <= self.window:
            return None
        message = f"This model's maximum context length is {self.window} tokens, but you requested {wanted}."
        return reply.error(400, message, code="context_length_exceeded")

    def _refuse(self, fault: str) -> Raw:
        self.faults.append(fault)
        return reply.error(400, fault)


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


def _completion(request: ModelRequest, answer: Reply) -> Raw:
    message: dict[str, Any] = {"role": "assistant", "content": answer.content}
    if answer.tool_calls:
        message["tool_calls"] = [
            {
                "id": f"call_{request.turn}_{index}" if call.id is None else call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.argument_text},
            }
            for index, call in enumerate(answer.tool_calls)
        ]
    prompt, completion = answer.usage or (request.tokens, len(json.dumps(message)) // BYTES_PER_TOKEN)
    finish_reason = answer.finish_reason or ("tool_calls" if answer.tool_calls else "stop")
    body = {
        "id": f"chatcmpl-{request.turn}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
        },
    }
    return Raw(200, json.dumps(body).encode())
