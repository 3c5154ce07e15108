"""Fill a table from a folder of documents: a lead, readers who share a board, and a source for every cell.

perdure dev examples/research/app.py
perdure start research --id kettles --input '{}' --wait

For your own documents, set RESEARCH_FOLDER for the worker, name the `attributes`, and configure a model.
"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from pydantic import BaseModel, Field

from perdure import Agent, Board, BoardState, Pipeline, Team, ToolError, step, tool
from perdure.examples.research.script import SCRIPT
from perdure.examples.scripted import default_model, scripted_unless_configured

MAX_DOCUMENTS = 100
MAX_DOCUMENT_BYTES = 1_000_000

model = default_model()
board = Board()


class Question(BaseModel):
    attributes: list[str] = Field(default=["capacity", "price", "warranty"], min_length=1, max_length=20)


class Entry(BaseModel):
    status: str
    value: str | None
    # Document -> the words in it.
    sources: dict[str, str]


def folder() -> Path:
    return Path(os.environ.get("RESEARCH_FOLDER") or Path(__file__).with_name("documents"))


@step(effect="read")
def documents() -> list[str]:
    """The names of the .md and .txt files in the folder."""
    found = [path for path in folder().glob("[!.]*") if path.suffix.lower() in (".md", ".txt")]
    if not 0 < len(found) <= MAX_DOCUMENTS:
        raise ToolError(f"{folder()} must hold 1 to {MAX_DOCUMENTS} .md or .txt files, not {len(found)}.")
    return sorted(path.name for path in found)


@tool(effect="read")
def read_document(name: str) -> str:
    """Read one of the documents."""
    if name not in documents():
        raise ToolError(f"There is no document {name!r}.")
    path = folder() / name
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise ToolError(f"{name} is over the limit of {MAX_DOCUMENT_BYTES} bytes.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ToolError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None


class Report(BaseModel):
    table: dict[str, dict[str, Entry]]
    # Why any document could not be read.
    problems: list[str]


@step
def report(found: BoardState) -> Report:
    findings = {finding.id: finding for finding in found.findings}
    table: dict[str, dict[str, Entry]] = {}
    for entity, row in sorted(found.table.items()):
        table[entity] = {}
        for attribute, cell in row.items():
            sources = sorted((findings[n].source, findings[n].excerpt) for n in cell.evidence)
            table[entity][attribute] = Entry(status=cell.status, value=cell.value, sources=dict(sources))
    return Report(table=table, problems=sorted(failure.why for failure in found.failures))


@asynccontextmanager
async def lifespan() -> AsyncIterator[None]:
    with scripted_unless_configured(SCRIPT):
        yield


lead = Agent(
    "lead",
    instructions=(
        "Fill a table of the products in the documents, by the attributes asked for. Add those as columns, "
        "then give each document to a reader. Where a cell is in conflict and one source corrects the "
        "other, link the correction as refining it. Leave other conflicts as they are."
    ),
    reads=["documents"],
    tools=[board],
    model=model,
)
reader = Agent(
    "reader",
    instructions=(
        "Reads one document, and records each fact in it as a finding.\n"
        "Use the table's attributes, quote the document exactly, and give hearsay a low confidence."
    ),
    tools=[read_document, board],
    model=model,
)

research = Pipeline(
    "research",
    input=Question,
    constraints=["Record only what a document says. Leave a cell missing rather than guess."],
    steps=[documents, Team("team", lead=lead, workers=[reader]), board.snapshot("found"), report],
)
