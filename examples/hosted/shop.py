"""What the three agents share: their tools, their answer, and the rules that Perdure adds. All is made up."""

from pydantic import BaseModel

from perdure import Call, ToolError, tool
from perdure.examples.procurement.bank import Transfer

INSTRUCTIONS = "Look the order up. If it arrived damaged, refund it in full. Then say what you did."
ORDERS: dict[str, dict[str, object]] = {
    "A-17": {"customer": "DE02-1234", "cents": 4900, "state": "arrived damaged"},
    "A-18": {"customer": "DE02-5678", "cents": 1500, "state": "arrived intact"},
}
TOOLS = {
    "find_order": tool(effect="read"),
    "refund": tool(effect="idempotent", approval=True, editable=["cents"], amount="cents"),
}


class Outcome(BaseModel):
    refunded: bool
    message: str


def find_order(order: str) -> dict[str, object]:
    """Look an order up by its number."""
    if order not in ORDERS:
        raise ToolError("There is no such order.")
    return ORDERS[order]


def refund(customer: str, cents: int) -> str:
    """Pay money back to a customer."""
    call = Call.current()
    paid = call.resources.pay(call.key, Transfer(payee=customer, cents=cents))
    if paid is None:
        raise ToolError("The bank has another payment under this key.")
    return f"Refunded {paid['cents']} cents."
