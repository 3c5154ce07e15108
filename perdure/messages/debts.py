"""The workflow that pays a run's debts, and what it asks of its activity."""

from enum import StrEnum

from perdure.messages.plan import Message

DEBT_WORKFLOW = "perdure.debts"


class DebtActivity(StrEnum):
    PAY = "perdure.debts.pay"


def debt_workflow_id(run_uid: str) -> str:
    """No run has such an id, since no tenant's name is empty."""
    return f"tenant::debts:{run_uid}"


class Pay(Message):
    """Asks for the next step on a run's newest open debt, among the effects before entry `before`."""

    tenant: str
    run: str
    before: int | None = None
    # Where the ledger ended as this round began.
    head: int | None = None
    # Another round from the newest debt must follow this one.
    again: bool = False


class Paid(Message):
    """With `before`, there are older debts to look at. With `seconds`, one is to be looked at again then."""

    before: int | None = None
    head: int | None = None
    seconds: float | None = None
