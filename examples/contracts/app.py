"""Draft a contract: pick a template, write its clauses, review compliance and risk in parallel, sign off.

perdure dev examples/contracts/app.py
perdure start contract --id matter-1 --input @examples/contracts/matter.json
perdure inbox

The templates and rules are made up for this example, and are no legal advice.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Literal

from pydantic import BaseModel, Field

from perdure import Agent, Approval, Each, Parallel, Pipeline, Repeat, step, tool
from perdure.examples.contracts.script import SCRIPT
from perdure.examples.scripted import default_model, scripted_unless_configured

model = default_model()


class Matter(BaseModel):
    client: str = Field(min_length=1, max_length=200)
    counterparty: str = Field(min_length=1, max_length=200)
    subject: str = Field(min_length=1, max_length=2000)
    fee_dollars: int = Field(default=0, ge=0)


class Template(BaseModel):
    title: str
    headings: list[str] = Field(min_length=1, max_length=30)


class Clause(BaseModel):
    heading: str
    text: str


class Objection(BaseModel):
    heading: str = Field(description="The clause that must change.")
    change: str


class Compliance(BaseModel):
    objections: list[Objection]


class Risk(BaseModel):
    level: Literal["low", "medium", "high"]
    objections: list[Objection]


@tool(effect="read")
def templates() -> list[Template]:
    """List the firm's templates."""
    return [
        Template(title="Services agreement", headings=["Services", "Payment", "Liability", "Termination"]),
        Template(title="Non-disclosure agreement", headings=["Confidentiality", "Termination"]),
    ]


@tool(effect="read")
def house_rules() -> dict[str, str]:
    """Read what the firm requires of a clause, by its heading."""
    return {"Payment": "Invoices are due within 30 days.", "Termination": "Notice must be given in writing."}


@step
def draft(input: Matter, template: Template, clauses: list[Clause]) -> str:
    sections = [f"## {number}. {each.heading}\n\n{each.text}" for number, each in enumerate(clauses, 1)]
    return "\n\n".join(
        [f"# {template.title}", f"Between {input.client} and {input.counterparty}.", *sections]
    )


def no_objections(compliance: Compliance, risk: Risk) -> bool:
    return not compliance.objections and not risk.objections


@asynccontextmanager
async def lifespan() -> AsyncIterator[None]:
    with scripted_unless_configured(SCRIPT):
        yield


template = Agent(
    "template",
    instructions="Choose the firm's template that suits the matter.",
    tools=[templates],
    writes=Template,
    model=model,
)
# In the first pass there is no draft or review to read yet. In later ones, they are the last pass's.
clause = Agent(
    "clause",
    instructions="Write the clause under your heading. If there is a draft, change only what is objected to.",
    reads=["draft", "compliance", "risk"],
    writes=Clause,
    model=model,
)
compliance = Agent(
    "compliance",
    instructions="Object to each clause that breaks a house rule.",
    reads=["draft"],
    tools=[house_rules],
    writes=Compliance,
    model=model,
)
risk = Agent(
    "risk",
    instructions="Rate the draft's risk to our client, and object to each clause that exposes them.",
    reads=["draft"],
    writes=Risk,
    model=model,
)

contract = Pipeline(
    "contract",
    input=Matter,
    output="draft",
    constraints=["We act for the client, never for the counterparty."],
    steps=[
        template,
        Repeat(
            "revision",
            steps=[
                Each("clauses", over="template.headings", item="heading", steps=[clause]),
                draft,
                Parallel(compliance, risk),
            ],
            until=no_objections,
            limit=3,
            # What is still objected to after three passes is the partner's to weigh.
            on_limit="continue",
        ),
        Approval(
            "sign_off", over=["draft", "compliance", "risk"], description="A partner signs the draft off."
        ),
    ],
)
