"""The name and the messages of the workflow that carries out the undos which a run owes."""

from enum import StrEnum

from perdure.messages.plan import Message

DEBT_WORKFLOW = "perdure.debts"


class DebtActivity(StrEnum):
    PAY = "perdure.debts.pay"


def debt_workflow_id(run_uid: str) -> str:
    """Return the id of a run's debt workflow. It can't clash with a run's, as no tenant's name is empty."""
    return f"tenant::debts:{run_uid}"


class Pay(Message):
    """Asks for the next step on a run's newest open debt, among the effects before entry `before`."""

    tenant: str
    run: str
    before: int | None = None
    # The ledger's last entry when this round through the debts began.
    head: int | None = None
    # Another round from the newest debt must follow this one.
    again: bool = False


class Paid(Message):
    """The answer to `Pay`.

    If `before` is set, there are older debts to look at. If `seconds` is, a debt needs another look then.
    """

    before: int | None = None
    head: int | None = None
    seconds: float | None = None
