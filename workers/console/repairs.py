"""Retry, cancel, rollback and fork: a form, a preview of the effects, and a confirmation."""

from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from starlette.responses import RedirectResponse

from perdure.client import Preview, RunHandle
from perdure.errors import Conflict, Forbidden, InvalidInput, NotFound
from perdure.messages.positions import workflow_id
from perdure.workers.api.access import ADMIN
from perdure.workers.api.paths import RUN
from perdure.workers.api.responses import describe
from perdure.workers.console.formats import run_url
from perdure.workers.console.runs import RunPage, open_run
from perdure.workers.console.session import Form, SignedIn
from perdure.workers.strict_json import parse_json

routes = APIRouter()

Action = Literal["retry", "cancel", "rollback", "fork"]
REPAIR = RUN + "/repair/{action}"
_MOST_POINTS = 200


@dataclass(frozen=True)
class _Repair:
    """A repair as its form describes it."""

    action: Action
    run: RunHandle
    form: dict[str, str]

    @property
    def _point(self) -> int | str:
        """An entry's number, or a step's name."""
        text = self.form.get("to", "")
        if not text:
            raise InvalidInput("Choose the point to go back to.")
        return int(text) if text.isdecimal() and len(text) < 19 else text

    @property
    def _values(self) -> dict[str, Any]:
        name, text = self.form.get("partition", ""), self.form.get("value", "").strip()
        if bool(name) != bool(text):
            raise InvalidInput("To correct a value, choose which, and give its new JSON.")
        return {name: parse_json(text.encode(), "The corrected value")} if name else {}

    async def preview(self) -> Preview:
        undo = "undo" in self.form
        match self.action:
            case "retry":
                return await self.run.preview_retry()
            case "cancel":
                return await self.run.preview_cancel(undo=undo)
            case "rollback":
                return await self.run.preview_rollback(self._point, undo=undo, values=self._values)
            case "fork":
                workflow_id(self.run.tenant, self.form.get("id", ""))
                return await self.run.preview_fork(at=self._point, values=self._values)

    async def carry_out(self, by: str, previewed: str) -> str:
        """Make the repair, and return the id of the run to look at next."""
        undo, sure = "undo" in self.form, {"by": by, "previewed": previewed}
        match self.action:
            case "retry":
                await self.run.retry(**sure)
            case "cancel":
                await self.run.cancel(undo=undo, **sure)
            case "rollback":
                await self.run.rollback(self._point, undo=undo, values=self._values, **sure)
            case "fork":
                id, real = self.form.get("id", ""), "effects" in self.form
                return (await self.run.fork(id, at=self._point, values=self._values, effects=real, **sure)).id
        return self.run.id


async def _open(request: Request, visitor: SignedIn, id: str, action: Action) -> RunPage:
    visitor.caller.require(ADMIN)
    if action == "fork" and visitor.caller.token.run:
        raise Forbidden("A fork is another run, and your token is limited to this one.")
    return await open_run(request, visitor, id)


@routes.get(REPAIR)
async def repair_form(request: Request, visitor: SignedIn, id: str, action: Action) -> Response:
    page = await _open(request, visitor, id, action)
    # A retry has nothing to choose, so its preview comes first.
    return await (_previewed if action == "retry" else _render)(page, _Repair(action, page.handle, {}))


@routes.post(REPAIR)
async def repair(request: Request, visitor: SignedIn, id: str, action: Action, form: Form) -> Response:
    page = await _open(request, visitor, id, action)
    previewed, back = form.pop("previewed", None), form.pop("back", None)
    wanted = _Repair(action, page.handle, form)
    if back is not None:
        return await _render(page, wanted)
    if previewed is None:
        return await _previewed(page, wanted)
    try:
        return RedirectResponse(run_url(await wanted.carry_out(visitor.caller.name, previewed)), 303)
    except (Conflict, InvalidInput, NotFound) as error:
        return await _render(page, wanted, error)


async def _previewed(page: RunPage, wanted: _Repair) -> Response:
    try:
        preview = await wanted.preview()
    except (Conflict, InvalidInput, NotFound) as error:
        return await _render(page, wanted, error)
    return await _render(page, wanted, preview=preview)


async def _render(
    page: RunPage, wanted: _Repair, error: Exception | None = None, preview: Preview | None = None
) -> Response:
    cuts = wanted.action in ("rollback", "fork")
    steps = await page.handle.steps() if cuts else []
    response = page.render(
        "repair",
        action=wanted.action,
        typed=wanted.form,
        carried=urlencode(wanted.form),
        preview=preview,
        problem=str(error) if error else None,
        reached=[step.name for step in steps if step.status not in ("pending", "skipped")],
        points=(await page.handle.checkpoints())[-_MOST_POINTS:] if cuts else [],
        partitions=list(await page.handle.state())[-_MOST_POINTS:] if cuts else [],
    )
    response.status_code = describe(error)[0] if error else 200
    return response
