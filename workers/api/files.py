"""Routes that take files in, and give them out."""

from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser

from perdure.definitions import File
from perdure.definitions.files import MAX_FILE_BYTES
from perdure.errors import InvalidInput
from perdure.workers.api.admission import Anyone, Starter, UploadRoute, read_body
from perdure.workers.api.bodies import FILE_GROWTH
from perdure.workers.api.paths import RUN
from perdure.workers.api.responses import Json
from perdure.workers.api.service import service_of

routes = APIRouter(route_class=UploadRoute, tags=["files"])

_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_FILE = {
    "type": "object",
    "properties": {"path": {"type": "string"}, "sha256": {"type": "string"}, "size": {"type": "integer"}},
}
# Room for a form's boundaries and headers.
_FORM_BYTES = 16 * 1024


@routes.post(
    "/files",
    status_code=201,
    openapi_extra={"requestBody": {"content": _BYTES}},
    responses={201: {"content": {"application/json": {"schema": _FILE}}}},
)
async def upload_file(
    request: Request,
    caller: Starter,
    name: Annotated[str | None, Query(description="The file's name.")] = None,
) -> Json:
    """Store a file of up to 32 MiB, sent as the body or as a form's one file. Put the answer in an input."""
    async with service_of(request).body_room.taken(request, MAX_FILE_BYTES + _FORM_BYTES, FILE_GROWTH):
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            data, sent_name = await _from_form(request)
        else:
            data, sent_name = await read_body(request, MAX_FILE_BYTES), None
        file: File = await caller.client.upload(data, name=sent_name if name is None else name)
    return Json(file, 201)


async def _from_form(request: Request) -> tuple[bytes, str | None]:
    async def body() -> AsyncGenerator[bytes, None]:
        yield await read_body(request, MAX_FILE_BYTES + _FORM_BYTES)

    try:
        form = await MultiPartParser(request.headers, body(), max_files=1, max_fields=10).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"The form is malformed: {getattr(error, 'message', error)}") from None
    try:
        for sent in form.values():
            if isinstance(sent, UploadFile):
                return await sent.read(), sent.filename or None
    finally:
        await form.close()
    raise InvalidInput("The form has no file. With curl, write -F file=@PATH.")


@routes.get(RUN + "/files/{sha256}", response_class=Response, responses={200: {"content": _BYTES}})
async def download_file(caller: Anyone, id: str, sha256: str) -> Response:
    """The bytes of a file that the run was given, or has made."""
    # Never a type that a browser would run or show: the content is a user's or a model's.
    headers = {"Content-Disposition": "attachment"}
    return Response(await caller.client.run(id).read(sha256), 200, headers, "application/octet-stream")
