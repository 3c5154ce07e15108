"""JSON answers, pages of a list, and errors."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import urlencode

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from perdure.client import Sent
from perdure.errors import PerdureError

T = TypeVar("T")

_STATUSES = {
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "invalid_input": 422,
    "unavailable": 503,
    "bad_setup": 503,
}
_CODES = {
    400: "malformed",
    401: "unauthenticated",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    408: "too_slow",
    409: "conflict",
    410: "not_found",
    413: "too_large",
}


class Problem(BaseModel):
    """`code` is stable across releases; `message` is not."""

    code: str
    message: str


class Error(BaseModel):
    error: Problem


def dumps(value: Any) -> str:
    """Return JSON in ASCII. Stored text may hold half surrogates, which pydantic's serializer refuses."""
    return json.dumps(value, default=_plain, separators=(",", ":"))


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, BaseModel) else to_jsonable_python(value)


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        return dumps(content).encode()


def page(request: Request, items: Sequence[T], limit: int, cursor: str, of: Callable[[T], Any]) -> Json:
    """Return one page of a list. A full page links to the next one, which may turn out to be empty."""
    response = Json(items)
    if len(items) == limit:
        kept = [pair for pair in request.query_params.multi_items() if pair[0] != cursor]
        query = urlencode([*kept, (cursor, of(items[-1]))])
        response.headers["Link"] = f'<{request.scope["path"]}?{query}>; rel="next"'
    return response


def sent(outcome: Sent) -> Json:
    return Json(outcome, 200 if outcome.recorded else 202)


def describe(error: Exception) -> tuple[int, Problem, Mapping[str, str] | None]:
    """Return the status, body and headers with which an error is answered."""
    if isinstance(error, PerdureError):
        status = _STATUSES.get(error.code, 500)
        headers = {"Retry-After": "5"} if status == 503 else None
        return status, Problem(code=error.code, message=str(error)), headers
    if isinstance(error, RequestValidationError):
        faults = [f"{'.'.join(map(str, each['loc']))[:200]}: {each['msg']}" for each in error.errors()[:10]]
        return 422, Problem(code="invalid_input", message="; ".join(faults) + "."), None
    if isinstance(error, HTTPException):
        code = _CODES.get(error.status_code, "error")
        return error.status_code, Problem(code=code, message=error.detail), error.headers
    return 500, Problem(code="error", message="Something went wrong. The server's log says what."), None
