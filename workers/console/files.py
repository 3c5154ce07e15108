"""A run's files. Their content is a user's or a model's, so a browser is never left to guess what it is."""

import contextlib
from typing import Annotated

import filetype
from fastapi import APIRouter, Query, Request, Response

from perdure.workers.api.paths import RUN, quoted
from perdure.workers.console.runs import open_run
from perdure.workers.console.session import SignedIn

routes = APIRouter()

FILE = RUN + "/files/{sha256}"
Name = Annotated[str, Query(max_length=1000)]
# Formats that can hold no script. SVG and PDF can, so they are only downloaded.
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_MOST_TEXT = 200_000


def _picture_type(data: bytes) -> str | None:
    found = filetype.guess_mime(data) if data else None
    return found if found in _PICTURES else None


@routes.get(FILE)
async def file_page(
    request: Request, visitor: SignedIn, id: str, sha256: str, name: Name = "file"
) -> Response:
    page = await open_run(request, visitor, id)
    data, text = await page.handle.read(sha256), None
    with contextlib.suppress(UnicodeDecodeError):
        text = None if data.startswith(b"%PDF") else data.decode("utf-8-sig")
    shown = {
        "text": text and text[:_MOST_TEXT],
        "cut": len(text or "") > _MOST_TEXT,
        "picture": _picture_type(data),
    }
    return page.render("file", name=name, sha256=sha256, size=len(data), **shown)


@routes.get(FILE + "/content")
async def file_content(visitor: SignedIn, id: str, sha256: str, name: Name = "file") -> Response:
    data = await visitor.caller.client.run(id).read(sha256)
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quoted(name.rpartition('/')[2] or 'file')}"
    }
    return Response(data, 200, headers, _picture_type(data) or "application/octet-stream")
