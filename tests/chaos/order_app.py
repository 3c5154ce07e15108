"""The pipelines that are repaired: three payments, an approval, and a shipment that rests on them all."""

import os

from perdure import Approval, Call, Later, Pipeline, step
from tests.chaos import calls, wire

PAYMENTS = ("deposit", "balance", "premium")
STEPS = (*PAYMENTS, "release", "dispatch")
# The family whose pipelines have `undo_on_failure`.
REFUNDABLE = "refundable"
FAMILIES = ("order", REFUNDABLE)


def _about(call, **more):
    """Every call has its key as a reference. The bank looks for a repeat only if it is `keyed`."""
    return {"run": call.run, "reference": call.key, **more}


async def _refund(call, result, **how):
    if wire.DROP_REFUNDS in os.environ:
        return None
    await calls.send("refund", **_about(call, receipt=result, **how))
    return Later(timeout=3600) if how.get("later") else None


async def _refund_deposit(call: Call, result):
    return await _refund(call, result, keyed=True)


async def _refund_balance(call: Call, result):
    return await _refund(call, result)


async def _refund_premium(call: Call, result):
    return await _refund(call, result, keyed=True, later=True)


async def _find_shipment(call: Call):
    return await calls.look_up(call.key)


@step(effect="idempotent", undo=_refund_deposit)
async def deposit(call: Call, input: str) -> str:
    return await calls.send("pay", **_about(call, step="deposit", keyed=True))


@step(effect="once", undo=_refund_balance)
def balance(call: Call, input: str) -> str:
    return calls.send_blocking("pay", **_about(call, step="balance"))


@step(effect="idempotent", undo=_refund_premium)
async def premium(call: Call, input: str) -> str | Later:
    await calls.send("pay", **_about(call, step="premium", keyed=True, later=True))
    return Later(timeout=3600)


@step(effect="once", reconcile=_find_shipment)
async def dispatch(call: Call, deposit: str, balance: str, premium: str) -> str:
    return await calls.send("dispatch", **_about(call, paid=[deposit, balance, premium]))


@step
def receipts(deposit: str, balance: str, premium: str, dispatch: str) -> dict[str, str]:
    return {"deposit": deposit, "balance": balance, "premium": premium, "dispatch": dispatch}


EFFECTS = {*PAYMENTS, *(f"undo {name}" for name in PAYMENTS), "dispatch"}
PIPELINES = [
    Pipeline(
        family + "_local" * local,
        steps=[deposit, balance, premium, Approval("release", over=list(PAYMENTS)), dispatch, receipts],
        local_activities=local,
        undo_on_failure=family == REFUNDABLE,
    )
    for family in FAMILIES
    for local in (False, True)
]
