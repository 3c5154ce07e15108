"""Parameters and documented answers that several routes share."""

from typing import Annotated, Any

from fastapi import Query
from pydantic import BaseModel, ConfigDict

from perdure.client import Sent
from perdure.client.checking import MAX_PAGE
from perdure.store.ledger.search import MAX_SEARCH

PAGE = 100
MAX_NUMBER = 2**63 - 1

Limit = Annotated[int, Query(ge=1, le=MAX_PAGE, description="The most items on a page.")]
After = Annotated[int, Query(ge=0, le=MAX_NUMBER, description="Where the last page ended.")]
AfterName = Annotated[str, Query(pattern=r"^[^\x00]*$", description="Where the last page ended.")]
Search = Annotated[str | None, Query(max_length=MAX_SEARCH, description="Words, or their beginnings.")]
Labels = Annotated[list[str] | None, Query(description="NAME=VALUE. A run must have each that is given.")]
Number = Annotated[int | None, Query(ge=0, le=MAX_NUMBER)]
Wait = Annotated[float, Query(ge=0, le=60, description="Seconds to wait for a worker to record it.")]

Documented = dict[int | str, dict[str, Any]]
PAGED: Documented = {
    200: {"headers": {"Link": {"description": 'The next page, as rel="next".', "schema": {"type": "string"}}}}
}
SENT: Documented = {
    200: {"model": Sent, "description": "It is in the ledger."},
    202: {"model": Sent, "description": "Temporal holds it until a worker records it."},
}


class Body(BaseModel):
    # An unknown field is refused: it may be misspelt, or a `by`, which only the token can set.
    model_config = ConfigDict(extra="forbid", strict=True)
