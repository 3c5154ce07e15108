"""Small pipelines that need no model."""

from pydantic import BaseModel

from perdure import Approval, Pipeline, Wait, step


class Invoice(BaseModel):
    payee: str
    cents: int


INVOICE = {"payee": "Example Computers", "cents": 434_700}
# Lets a decision wait for the worker however busy the machine is.
PATIENTLY = {"wait": 60}


@step
def pay(input: Invoice) -> str:
    return f"paid {input.cents}"


@step(effect="once")
def wire(input: Invoice) -> str:
    raise TimeoutError("The bank did not answer.")


direct = Pipeline("direct", input=Invoice, steps=[pay])
gated = Pipeline("gated", input=Invoice, steps=[Approval("sign_off"), pay])
guarded = Pipeline(
    "guarded", input=Invoice, steps=[Approval("sign_off", roles=["finance"]), pay], decisions="api"
)
doubtful = Pipeline("doubtful", input=Invoice, steps=[wire])
patient = Pipeline("patient", input=Invoice, steps=[Wait("delivery", event=str)])

ALL = (direct, gated, guarded, doubtful, patient)
