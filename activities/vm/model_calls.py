"""Makes a guest's model call: adds the key, holds it to the run's budgets, and records what it has cost."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from perdure.activities.core import command_setup
from perdure.activities.core.command_setup import GuestModel
from perdure.activities.core.context import ActivityContext
from perdure.activities.core.stops import StepBlocked
from perdure.activities.llm import guest_model, requesting, spending
from perdure.activities.llm.prompting import BYTES_A_TOKEN
from perdure.activities.tenants import grants, limits, secrets
from perdure.activities.vm.model_usage import Usage
from perdure.messages.models import VARIABLES, Api, TokenCounts
from perdure.store import outages
from perdure.store.ledger import costs, kinds
from perdure.vmhost.egress import EgressRequest, Outcome
from perdure.vmhost.egress.job_log import ModelCall, WholeRequest
from perdure.vmhost.egress.rules import Refused

_OPENAI = "https://api.openai.com/v1"
_SERVERS: dict[Api, str] = {
    "chat": _OPENAI,
    "responses": _OPENAI,
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
# What LiteLLM calls each address.
_ALSO = {
    "OPENAI_BASE_URL": "OPENAI_API_BASE",
    "ANTHROPIC_BASE_URL": "ANTHROPIC_API_BASE",
    "GOOGLE_GEMINI_BASE_URL": "GEMINI_API_BASE",
}
_GEMINI = re.compile(r"(?:/v1beta)?/models/[^/:]+:(generateContent|streamGenerateContent)")
_PASSED_ON = {b"accept", b"user-agent", b"anthropic-version", b"anthropic-beta"}
# What a reply is taken to need, while its money is set aside.
_USUAL_REPLY_TOKENS = 4096


def address_variables(model: GuestModel) -> list[str]:
    """Name the variables in which clients look for the model's address."""
    return [VARIABLES[model.api][1], _ALSO[VARIABLES[model.api][1]]]


def environment(model: GuestModel) -> dict[str, str]:
    """Return the model's name, and a stand-in for its key, since most clients refuse to start with none."""
    return {"PERDURE_MODEL": model.name, VARIABLES[model.api][0]: "added-by-perdure"}


async def prepare(ctx: ActivityContext, request: EgressRequest, whole: WholeRequest) -> ModelCall | None:
    """Return the call as it is to be sent, or None if a cap or a quota makes it wait."""
    setup = await command_setup.load(ctx)
    if not (model := setup and setup.model):
        raise Refused(403, "this step may call no model")
    api, path = _endpoint(model, whole)
    body, choice = _body(model, api, whole.body), guest_model.choice_of(model)
    prompt = int(len(body) / BYTES_A_TOKEN)
    position = f"!model:{request.id}:{ctx.turn or 0}"
    try:
        await limits.before_model_call(ctx, model.key_variable)
        key = await secrets.model_key(ctx.runtime, ctx.tenant, model.key_variable)
    except StepBlocked:
        return None
    if not (key or choice.base_url) or not (key or "").isascii() or not (key or "").isprintable():
        raise Refused(503, f"the VM worker has no usable {model.key_variable}")
    if await guest_model.spent_budget(ctx, model):
        return None
    if (
        model.max_cost is not None
        or (await grants.of(ctx.runtime, ctx.tenant)).limits.cost_per_day is not None
    ):
        worst = spending.cost_of(choice, TokenCounts(prompt, _USUAL_REPLY_TOKENS))
        if worst is None or await costs.hold(
            ctx.ledger, ctx.epoch, position, worst, model.timeout, model.max_cost
        ):
            return None
    usage = Usage(api)

    async def finish(outcome: Outcome) -> None:
        facts: kinds.Billed
        said: dict[str, Any]
        if outcome.status == 200:
            facts, said = (
                spending.of_reply(choice, usage.counts(), prompt, usage.text_bytes),
                {"content": None, "calls": []},
            )
        else:
            facts = spending.billed(choice, TokenCounts()).extend(kinds.ModelError)
            said = {"status": outcome.status, "error": outcome.error}
        entry = replace(ctx.new_entry(facts, said, position=position), agent=ctx.name)

        async def write() -> None:
            async with ctx.ledger.locked() as ledger:
                if not await ledger.at([position], bodies=False):
                    await ledger.append([entry])

        await outages.outlast(write, f"The cost of a model call from {request.vm}")

    url = (choice.base_url or _SERVERS[api]).rstrip("/") + path
    headers = {name.lower(): value for name, value in whole.headers if name.lower() in _PASSED_ON}
    headers |= {name.lower().encode(): value.encode() for name, value in _headers(ctx, model, key).items()}
    return ModelCall(url, list(headers.items()), body, key, usage.add, finish)


def _endpoint(model: GuestModel, whole: WholeRequest) -> tuple[Api, str]:
    """Return the API that a request speaks, and its path. The key serves only for the model's replies."""
    path = whole.url.partition("?")[0]
    if whole.method == "POST":
        if model.api == "gemini" and (match := _GEMINI.fullmatch(path)):
            streamed = "?alt=sse" * (match[1] != "generateContent")
            return (
                "gemini",
                f"/v1beta/models/{quote(model.name.removeprefix('models/'))}:{match[1]}{streamed}",
            )
        if model.api == "anthropic" and path == "/v1/messages":
            return "anthropic", path
        if model.api in ("chat", "responses") and path in ("/chat/completions", "/responses"):
            return "responses" if path == "/responses" else "chat", path
    raise Refused(404, f"only requests for a reply of the {model.api} API are passed on")


def _body(model: GuestModel, api: Api, given: bytes) -> bytes:
    """Name the step's model in the request, whichever the program has asked for, and ask for its usage."""
    data: Any = None
    with suppress(ValueError, RecursionError):
        data = json.loads(given)
    if not isinstance(data, dict):
        raise Refused(400, "a model call's body must be a JSON object")
    if data.get("background"):
        raise Refused(400, "the cost of a reply that is made in the background can't be counted")
    data |= model.params | ({} if api == "gemini" else {"model": model.name})
    if api == "chat" and data.get("stream"):
        data["stream_options"] = {"include_usage": True}
    return json.dumps(data).encode()


def _headers(ctx: ActivityContext, model: GuestModel, key: str | None) -> dict[str, str]:
    name = {"anthropic": "x-api-key", "gemini": "x-goog-api-key"}.get(model.api)
    credential = {} if not key else {name: key} if name else {"Authorization": f"Bearer {key}"}
    own = {name: value.get_secret_value() for name, value in model.headers.items()}
    return {"Content-Type": "application/json"} | requesting.headers_of(ctx) | credential | own
