"""Run ids in URLs. An id may hold a slash, so routes match the path as it was sent, still quoted."""

from urllib.parse import quote, unquote

from starlette.convertors import Convertor, register_url_convertor
from starlette.types import ASGIApp, Receive, Scope, Send


def quoted(text: str) -> str:
    return quote(text, safe="", errors="surrogatepass")


class _Segment(Convertor[str]):
    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return quoted(value)


register_url_convertor("quoted", _Segment())

RUN = "/runs/{id:quoted}"
REQUEST = "/inbox/{id:quoted}"
RESIDENT = "/residents/{name:quoted}"


class KeepQuoted:
    """Middleware that has routes match the path as it was sent, before any percent-decoding."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            scope = {**scope, "path": scope["raw_path"].decode(errors="replace")}
        await self._app(scope, receive, send)
