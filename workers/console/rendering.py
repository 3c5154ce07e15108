"""Turns templates into pages. The style and the script are inline, and allowed by their hashes alone."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from perdure.definitions.prices import in_dollars
from perdure.messages.requests import request_kind
from perdure.workers.cli import views
from perdure.workers.cli.terminal import printable
from perdure.workers.console import formats, words

_PACKAGE = "perdure.workers.console"
_STYLE = (files(_PACKAGE) / "console.css").read_text("utf-8")
_SCRIPT = (files(_PACKAGE) / "console.js").read_text("utf-8")


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


_POLICY = (
    f"default-src 'none'; style-src {_allowed(_STYLE)}; script-src {_allowed(_SCRIPT)}; "
    "img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def _visible(value: Any) -> Any:
    """Escape the characters that hide or reorder text, so that a page can't misrepresent a value."""
    if isinstance(value, Markup):
        return value
    return "" if value is None else printable(str(value).replace("\r\n", "\n"))


_templates = Environment(
    loader=PackageLoader(_PACKAGE),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= (
    formats.FILTERS
    | words.FILTERS
    | {"progress": views.progress, "request_kind": request_kind, "in_dollars": in_dollars}
)
_templates.globals |= {
    "style": Markup(_STYLE),
    "script": Markup(_SCRIPT),
    "is_cents": formats.is_cents,
    "is_file": formats.is_file,
    "kind_words": words.KINDS,
    "differences": formats.differences,
}


def render(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    visitor = getattr(request.state, "visitor", None)
    html = _templates.get_template(f"{template}.html").render(visitor=visitor, **values)
    return HTMLResponse(html, status, {"Content-Security-Policy": _POLICY})
