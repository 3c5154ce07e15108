"""The record of approvals for an auditor: who said what, when, on what evidence, and what followed."""

import csv
import io
import json
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import UTC, date, datetime
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from perdure.client import request_records
from perdure.client.records import Answer, Effect, Request
from perdure.store import Database
from perdure.store.ledger import requests, starters
from perdure.values import fields

Format = Literal["csv", "json"]
_AT_ONCE = 100
# A spreadsheet holds 32,767 characters in a cell, and spills the rest into cells that nothing has escaped.
_LONGEST_CELL = 30_000


class ApprovalRecord(BaseModel):
    """One person's answer to a request, as `Client.approvals` yields it.

    A request that nobody answered has one record, with no `answer`. `evidence` is what the person was shown
    besides the arguments, and `evidence_hash` the hash of the ledger entry's payload that holds both.
    """

    request: str
    run: str
    pipeline: str
    step: str | None
    tool: str | None
    kind: str
    status: str
    rehearsal: bool
    started_by: list[str]
    asked_at: datetime
    quorum: int
    answer: str | None
    by: str | None
    verified: bool | None
    answered_at: datetime | None
    reason: str
    entry: int
    amount: Any
    arguments: Any
    edits: list[dict[str, Any]]
    result: Any
    evidence: dict[str, Any]
    evidence_hash: str | None
    withdrawn: str | None
    replaced_by: str | None
    effects: list[Effect]


async def records(
    database: Database,
    tenant: str,
    run: str | None,
    pipeline: str | None,
    since: date | None,
    until: date | None,
) -> AsyncIterator[ApprovalRecord]:
    """Yield the records of the requests that were opened on these UTC days, oldest first."""
    wanted, after = requests.Filter(status=None, run=run, pipeline=pipeline, since=since, until=until), 0
    while page := await requests.page(database, tenant, wanted, after, _AT_ONCE):
        ledgers = {each.run: each.ledger(database, tenant) for each in page}
        people = {
            uid: [each.name for each in await starters.of_run(ledger)] for uid, ledger in ledgers.items()
        }
        for stored, shown in zip(page, await request_records.describe(database, tenant, page), strict=True):
            answers: Sequence[Answer | None] = shown.answers
            for answer in answers or [None]:
                yield _record(shown, answer, people[stored.run], stored.entry.hash)
        after = page[-1].number


def _record(
    shown: Request, answer: Answer | None, started_by: list[str], digest: str | None
) -> ApprovalRecord:
    same = ("run", "pipeline", "step", "tool", "kind", "status", "rehearsal", "quorum", "arguments")
    evidence = ("description", "why", "partitions", "observations", "workspaces", "memories", "policy")
    warnings = ("changes", "compressed", "repeats", "waived", "rolled_back")
    amount = fields.value_at(shown.arguments, shown.amount) if shown.amount else ...
    return ApprovalRecord(
        **{name: getattr(shown, name) for name in (*same, "replaced_by", "effects")},
        request=shown.id,
        started_by=started_by,
        asked_at=shown.opened_at,
        answer=answer.said if answer else None,
        by=answer.by if answer else None,
        verified=answer.verified if answer else None,
        answered_at=answer.at if answer else None,
        reason=answer.reason if answer else "",
        entry=answer.seq if answer else shown.seq,
        amount=None if amount is ... else amount,
        edits=answer.edits if answer and answer.edits else shown.edits,
        result=answer.happened if answer else None,
        evidence={name: value for name in (*evidence, *warnings) if (value := getattr(shown, name))},
        evidence_hash=digest,
        withdrawn=shown.withdrawn["why"] if shown.withdrawn else None,
    )


async def as_file(found: AsyncIterator[ApprovalRecord], format: Format) -> AsyncIterator[bytes]:
    """Yield a CSV or JSON file of the records, piece by piece."""
    if format == "csv":
        # Excel takes a file for UTF-8 only if it begins with this mark.
        yield "\ufeff".encode() + _line(ApprovalRecord.model_fields)
        async for record in found:
            yield _line(_cell(value) for _, value in record)
        return
    separator = "["
    async for record in found:
        yield f"{separator}\n{_json(record, ensure_ascii=True)}".encode()
        separator = ","
    yield b"[]\n" if separator == "[" else b"\n]\n"


def _json(value: Any, ensure_ascii: bool) -> str:
    def plain(each: Any) -> Any:
        return dict(each) if isinstance(each, BaseModel) else to_jsonable_python(each)

    return json.dumps(value, default=plain, ensure_ascii=ensure_ascii)


def _line(cells: Iterable[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(cells)
    return text.getvalue().encode()


def _cell(value: Any) -> str:
    """Return a cell that a spreadsheet shows as it is.

    Users' text can't become a formula, a number or a date.
    """
    if value is None or value in ([], {}, ""):
        return ""
    if isinstance(value, datetime):
        return value.astimezone(UTC).isoformat(timespec="seconds")
    if isinstance(value, bool) or (isinstance(value, int | float) and abs(value) < 1e15):
        return json.dumps(value)
    text = value if isinstance(value, str) else _json(value, ensure_ascii=False)
    if len(text) > _LONGEST_CELL or not text.isprintable():
        spelled = "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text[: _LONGEST_CELL + 1])
        text = spelled[:_LONGEST_CELL] + "… (Cut. The JSON export has all of it.)" * (
            len(spelled) > _LONGEST_CELL
        )
    return text if text[0].isalpha() or text[0] in "[{" else f"'{text}"
