"""The app whose runs are in the saved databases. Restored runs go on with it, so only add to it."""

import base64
from decimal import Decimal

from pydantic import BaseModel

from perdure import (
    Agent,
    Call,
    Commitments,
    File,
    Memory,
    Pipeline,
    Resident,
    ToolError,
    Wakeup,
    check,
    step,
    tool,
)
from perdure.testing import reply

# No other test may use it: a revocation in the shared Temporal would rightly hold this older database up.
TENANT = "old-shop"
TASK_QUEUE = "released"
# Made up for these fixtures. They protect nothing.
MASTER_KEY = base64.b64encode(b"a throw-away key, for tests only").decode()
BANK_KEY = "not-a-real-bank-key"
TOKEN_SECRET = bytes(32)
AWKWARD = 'Zoë\'s "laptops" \\ \x00 🎉'

# (tool, run, key) for each call that reached the outside world in this process.
effects = []
refunds_work = False


class Order(BaseModel):
    item: str
    cents: int


@tool(effect="read")
def price(item: str) -> int:
    """Look up a price, in cents."""
    return 120_000


@tool(effect="idempotent", approval=True)
def pay(call: Call, cents: int) -> str:
    """Pay."""
    effects.append(("pay", call.run, call.key))
    return f"paid {cents}" if call.secret("BANK_KEY") == BANK_KEY else "refused"


@check
def affordable(order: Order) -> bool:
    return order.cents <= 500_000


@step
def receipt(call: Call, payment: str) -> File:
    return call.save("receipt.txt", payment.encode())


@step(effect="once")
def letter(call: Call) -> str:
    effects.append(("letter", call.run, call.key))
    raise ConnectionError("The line went dead.")


def refund(call: Call, result: tuple[Decimal, str]) -> None:
    effects.append(("refund", call.run, call.key))
    if not refunds_work:
        raise ToolError("The bank is closed.")


@step(effect="once", approval=True, quorum=2, undo=refund)
def deposit(call: Call) -> tuple[Decimal, str]:
    effects.append(("deposit", call.run, call.key))
    return Decimal("10.10"), "EUR"


purchase = Pipeline(
    "purchase",
    input=str,
    output="payment",
    constraints=["Never spend more than $5,000."],
    steps=[
        Agent("order", instructions="Price the item.", tools=[price], writes=Order),
        affordable,
        Agent("payment", instructions="Pay for the order.", reads=["order"], tools=[pay]),
        receipt,
    ],
)
post = Pipeline("post", steps=[letter])
# From release 0.2.0 on.
deposits = Pipeline("deposits", steps=[deposit])
aide = Resident(
    "aide", Pipeline("assist", input=Wakeup, steps=[Agent("aide", tools=[Memory(), Commitments()])])
)


def assist(request):
    if request.turn:
        return "Noted."
    if "What do I drink" in request.text:
        return "Green tea." if "drinks green tea" in request.text else "I forget."
    return reply.calls(
        reply.ToolCall("remember", '{"subject": "drink", "text": "The user drinks green tea."}'),
        reply.ToolCall("remind", '{"text": "Order more tea.", "event": "tea_is_low"}'),
    )


SCRIPT = {
    "order": [reply.call("price", item="laptops"), reply.json({"item": "laptops", "cents": 120_000})],
    "payment": [reply.call("pay", cents=120_000), lambda request: request.results[0]],
    "aide": assist,
}
