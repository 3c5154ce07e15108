"""Buy something: check the policy, pick a vendor, draft a contract in a VM, review it, get it signed, pay.

perdure dev examples/procurement/app.py
perdure start procurement --id po-7 --input '{"item": "laptops", "quantity": 3}'
"""

import json
import urllib.request
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.error import HTTPError

from pydantic import BaseModel, Field

from perdure import Agent, Approval, Call, Pipeline, Sandbox, ToolError, check, step, tool
from perdure.examples.procurement.bank import Bank, open_bank
from perdure.examples.procurement.script import SCRIPT
from perdure.examples.scripted import default_model, scripted_unless_configured
from perdure.settings import Settings

settings = Settings.load()
model = default_model()

BOOKS = settings.home / "example-bank.db"
LIMIT_CENTS = 500_000


class Request(BaseModel):
    item: str = Field(min_length=1, max_length=200)
    quantity: int = Field(default=1, gt=0, le=10_000)


class Policy(BaseModel):
    allowed: bool
    estimate_cents: int = Field(description="What the whole purchase should cost.")
    reason: str


class Vendor(BaseModel):
    name: str
    unit_cents: int
    delivery_days: int


class Order(BaseModel):
    item: str
    quantity: int
    vendor: str
    total_cents: int
    delivery_days: int


class Contract(BaseModel):
    text: str = Field(description="The whole of contract.md.")
    pid: int = Field(description="The process that holds it open.")


class Review(BaseModel):
    compliant: bool
    findings: list[str]


class Filing(BaseModel):
    stamp: str = Field(description="The last line of contract.md.")
    pid: int = Field(description="The process that wrote it.")


class Receipt(BaseModel):
    number: int
    payee: str
    cents: int


CATALOG = {
    "laptops": [
        Vendor(name="Example Computers", unit_cents=144_900, delivery_days=5),
        Vendor(name="Example Wholesale", unit_cents=139_900, delivery_days=45),
        Vendor(name="Example Office Supply", unit_cents=152_500, delivery_days=2),
    ],
    "monitors": [
        Vendor(name="Example Computers", unit_cents=32_900, delivery_days=5),
        Vendor(name="Example Office Supply", unit_cents=30_900, delivery_days=2),
    ],
}
USUAL_UNIT_CENTS = {"laptops": 145_000, "monitors": 31_000}


@tool(effect="read")
def purchasing_policy() -> dict[str, object]:
    """Read the purchasing policy: what may be bought, its usual price, and the limit for one purchase."""
    return {"usual_unit_cents": USUAL_UNIT_CENTS, "limit_cents": LIMIT_CENTS}


@tool(effect="read")
def approved_vendors(item: str) -> list[Vendor]:
    """List the vendors that may supply an item."""
    if item not in CATALOG:
        raise ToolError(f"No vendor supplies {item!r}. The catalog has: {', '.join(CATALOG)}.")
    return CATALOG[item]


@check
def policy_allows(policy: Policy) -> bool:
    """The policy allows the purchase."""
    return policy.allowed


@step
def order(input: Request, vendor: Vendor) -> Order:
    return Order(
        item=input.item,
        quantity=input.quantity,
        vendor=vendor.name,
        total_cents=vendor.unit_cents * input.quantity,
        delivery_days=vendor.delivery_days,
    )


@check
def within_estimate(policy: Policy, order: Order) -> bool:
    """The price is within the limit, and at most 2% over the estimate."""
    return order.total_cents <= min(LIMIT_CENTS, policy.estimate_cents * 1.02)


@check
def review_passed(compliance: Review) -> bool:
    """The compliance review found nothing wrong."""
    return compliance.compliant


# No model takes part in the payment, so what is paid is exactly the order that was signed off.
@step(effect="idempotent")
def payment(call: Call, order: Order) -> Receipt:
    transfer = urllib.request.Request(
        f"{call.resources.url}/payments",
        data=json.dumps({"payee": order.vendor, "cents": order.total_cents}).encode(),
        headers={"Idempotency-Key": call.key, "Content-Type": "application/json"},
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(transfer, timeout=10) as response:
            return Receipt.model_validate_json(response.read())
    except HTTPError as refusal:
        if refusal.code < 500:
            raise ToolError(f"The bank refused: {refusal.read().decode()}") from refusal
        raise


@asynccontextmanager
async def lifespan() -> AsyncIterator[Bank]:
    """Runs for as long as the worker does. What it yields is `call.resources`."""
    with open_bank(BOOKS) as bank, scripted_unless_configured(SCRIPT):
        yield bank


# Two agents name this sandbox, so they share one VM. It sleeps between them, while the sign-off is open.
desk = Sandbox(name="desk")

procurement = Pipeline(
    "procurement",
    input=Request,
    constraints=["Never spend more than $5,000.", "Delivery must take at most 14 days."],
    steps=[
        Agent(
            "policy",
            instructions="Decide whether the purchasing policy allows the request, and estimate its cost.",
            tools=[purchasing_policy],
            writes=Policy,
            model=model,
        ),
        policy_allows,
        Agent(
            "vendor",
            instructions="Choose the cheapest approved vendor that meets the constraints.",
            reads=["policy"],
            tools=[approved_vendors],
            writes=Vendor,
            model=model,
        ),
        order,
        within_estimate,
        Agent(
            "contract",
            instructions=(
                "Write a Python program that drafts contract.md for the order, with the parties, goods, "
                "price, delivery time and a 12-month warranty. It must then keep the file open, wait for "
                "a line on the named pipe /tmp/sign, and append that line and its own pid to the contract. "
                "Start it in the background, and report the draft and the pid."
            ),
            reads=["order"],
            sandbox=desk,
            writes=Contract,
            model=model,
        ),
        Agent(
            "compliance",
            instructions="Check that the contract has a warranty, and matches the order in every term.",
            reads=["order", "contract"],
            writes=Review,
            model=model,
        ),
        review_passed,
        Approval("sign_off", over=["order", "contract", "compliance"], amount="order.total_cents"),
        Agent(
            "filing",
            instructions=(
                "The contract is approved. Write the line 'Signed off' to /tmp/sign, wait for the program "
                "that drafted contract.md to stamp it, and report the stamp."
            ),
            reads=["contract"],
            sandbox=desk,
            writes=Filing,
            model=model,
        ),
        payment,
    ],
)
