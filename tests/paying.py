"""One payment, gated in each of the three ways that take an approval policy."""

from typing import Annotated

import pytest
from pydantic import BaseModel, Field

from perdure import Agent, Approval, Pipeline, step, tool
from perdure.testing import reply

INVOICE = {"vendor": "Acme", "cents": 1000}
each_form = pytest.mark.parametrize("form", ["approval", "step", "tool"])


class Invoice(BaseModel):
    vendor: str
    cents: int = Field(gt=0)


def pay_then_repeat(request):
    """A model that pays `INVOICE`, and then answers with the last thing that it was told."""
    return reply.text(request.messages[-1]["content"]) if request.turn else reply.call("pay", **INVOICE)


class Payments:
    def __init__(self, model=None, record=None):
        self.paid = []
        self.record = record or self.paid.append
        if model:
            model.script = pay_then_repeat

    def pipeline(self, form, *, before=(), after=(), constraints=(), name="pay", **policy):
        def pay_invoice(input: Invoice) -> str:
            self.record(input.model_dump())
            return "paid"

        def pay(vendor: str, cents: Annotated[int, Field(gt=0)]) -> str:
            """Pay a vendor."""
            self.record({"vendor": vendor, "cents": cents})
            return "paid"

        if form == "approval":
            steps = [Approval("sign_off", **policy), step(name="pay", effect="once")(pay_invoice)]
        elif form == "step":
            steps = [step(name="pay", effect="once", approval=True, **policy)(pay_invoice)]
        else:
            steps = [Agent("clerk", tools=[tool(effect="once", approval=True, **policy)(pay)])]
        return Pipeline(name, input=Invoice, steps=[*before, *steps, *after], constraints=constraints)
