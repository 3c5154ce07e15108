"""Read an invoice from its PDF, check its sums, and pay it once a person has approved.

perdure dev examples/invoices/app.py
perdure start invoice --id inv-1 --file scan=examples/invoices/invoice.pdf
perdure watch inv-1
perdure inbox
perdure cost inv-1

The invoice and its account number are made up.
"""

from collections.abc import AsyncIterator
from dataclasses import replace

from pydantic import BaseModel, Field

from perdure import Agent, Call, File, Pipeline, Price, ToolError, check, step
from perdure.examples.invoices.script import SCRIPT
from perdure.examples.procurement.bank import Bank, Transfer, open_bank
from perdure.examples.scripted import default_model, scripted_unless_configured
from perdure.settings import Settings

# A cap needs a price. Leave `price` out to use a well-known model's published one.
model = replace(default_model(), stream=True, price=Price(input="3", output="15", cached="0.3"))


class Mail(BaseModel):
    scan: File


class Line(BaseModel):
    text: str
    cents: int


class Invoice(BaseModel):
    number: str
    vendor: str
    account: str
    lines: list[Line]
    total_cents: int = Field(gt=0)


@check
def adds_up(invoice: Invoice) -> bool:
    """The lines add up to the total."""
    return sum(line.cents for line in invoice.lines) == invoice.total_cents


@step(effect="idempotent", approval=True, amount="total_cents")
def payment(call: Call, invoice: Invoice) -> str:
    paid = call.resources.pay(call.key, Transfer(payee=invoice.account, cents=invoice.total_cents))
    if paid is None:
        raise ToolError("The bank has another payment under this key.")
    return f"Paid {invoice.number} of {invoice.vendor}: payment {paid['number']}, {paid['cents']} cents."


async def lifespan() -> AsyncIterator[Bank]:
    with open_bank(Settings.load().home / "example-bank.db") as bank, scripted_unless_configured(SCRIPT):
        yield bank


invoices = Pipeline(
    "invoice",
    input=Mail,
    max_cost="0.50",
    steps=[
        Agent(
            "invoice",
            instructions="Copy out the invoice. Give amounts in cents.",
            writes=Invoice,
            model=model,
        ),
        adds_up,
        payment,
    ],
)
