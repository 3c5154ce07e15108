"""The inbox: what waits for a person, and what has been decided."""

from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Request
from starlette.responses import RedirectResponse, Response

from perdure.workers.api.access import EVERY_ROLE
from perdure.workers.api.parameters import After, Search
from perdure.workers.console.rendering import render
from perdure.workers.console.session import SignedIn, Visitor

routes = APIRouter()

PAGE = 50
VIEWS = {"": "Waiting", "mine": "For my roles", "closed": "Decided"}


@dataclass(frozen=True)
class Listed:
    """Which requests the inbox lists. Its links carry this along."""

    view: str = ""
    search: Search = None
    kind: str = ""
    pipeline: str = ""
    after: After = 0

    def query(self, **changes: Any) -> str:
        given = {name: value for name, value in (vars(self) | changes).items() if value}
        return f"?{urlencode(given)}" if given else ""

    @property
    def filtered(self) -> bool:
        return bool(self.view or self.search or self.kind or self.pipeline)


Listing = Annotated[Listed, Depends()]


async def queue(visitor: Visitor, wanted: Listed) -> dict[str, Any]:
    """Return what a page needs in order to show the list of requests."""
    caller = visitor.caller
    pipeline, run = caller.narrowed(wanted.pipeline or None)
    mine = wanted.view == "mine" and EVERY_ROLE not in caller.token.roles
    found = await caller.client.inbox(
        after=wanted.after,
        limit=PAGE + 1,
        search=wanted.search,
        kind=wanted.kind or None,
        pipeline=pipeline,
        run=run,
        roles=caller.token.roles if mine else None,
        closed=wanted.view == "closed",
    )
    return {
        "listed": found[:PAGE],
        "more": found[PAGE - 1].number if len(found) > PAGE else None,
        "wanted": wanted,
        "views": VIEWS,
        "pipelines": [] if caller.scoped else sorted(await caller.client.pipelines()),
    }


@routes.get("/")
async def home(_visitor: SignedIn) -> Response:
    return RedirectResponse("/inbox", 303)


@routes.get("/inbox")
async def inbox(request: Request, visitor: SignedIn, wanted: Listing) -> Response:
    return render(request, "inbox", shown=None, **await queue(visitor, wanted))
