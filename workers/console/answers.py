"""The ways in which a person can answer a request in the console, in that person's words."""

from dataclasses import dataclass, field
from typing import Any

from perdure.client import Request, checking
from perdure.messages.signals import Verdict
from perdure.store.ledger import effects, requests, runs
from perdure.values import fields
from perdure.workers.api.access import Caller
from perdure.workers.console import forms
from perdure.workers.console.formats import label


@dataclass(frozen=True)
class Choice:
    """A button. `warning` says what follows from it, and is shown for confirmation first if there is one."""

    label: str
    verdict: Verdict
    style: str = ""
    warning: str = ""
    # What it adds to the decision, or that the form's inputs give the result.
    said: dict[str, Any] = field(default_factory=dict)
    takes_result: bool = False


_REJECT = Choice("Reject", "reject", "no")
_SEND = Choice("Send", "resolve", "main", takes_result=True)
_CHOICES: dict[str, dict[str, Choice]] = {
    "approval": {"approve": Choice("Approve", "approve", "yes"), "reject": _REJECT},
    "check_failed": {"approve": Choice("Waive the check", "approve", "main"), "reject": _REJECT},
    "conflict": {"approve": Choice("Go on", "approve", "yes"), "reject": _REJECT},
    "question": {"answer": _SEND, "reject": Choice("Decline", "reject", "no")},
    "stand_in": {"result": _SEND, "reject": Choice("Decline", "reject", "no")},
    "in_doubt": {
        "result": Choice("It happened", "resolve", "main", takes_result=True),
        "retry": Choice(
            "Make the call again",
            "resolve",
            warning="The call is made again. If the first one did go through, it will have happened twice.",
            said={"retry": True},
        ),
        "reject": Choice(
            "It did not happen",
            "reject",
            "no",
            "It is recorded as not done, so it will not be undone or tried again.",
        ),
    },
    "undo_failed": {
        "retry": Choice(
            "Try the undo again", "resolve", "main", "Perdure tries once more to undo this.", {"retry": True}
        ),
        "by_hand": Choice(
            "It was undone by hand",
            "resolve",
            warning="This is recorded as undone, and Perdure does nothing more about it.",
            said={"happened": None},
        ),
        "reject": Choice(
            "Write it off", "reject", "no", "This stands for good. Perdure stops trying to undo it."
        ),
    },
}


@dataclass(frozen=True)
class Answers:
    """The buttons and inputs of one request's form. The inputs are its editable fields, or its result."""

    choices: dict[str, Choice]
    inputs: list[forms.Input]


async def of_request(caller: Caller, stored: requests.Request, shown: Request) -> Answers:
    choices, database = dict(_CHOICES[shown.kind]), caller.link.database
    if shown.kind == "question":
        return Answers(choices, [forms.Input("happened", "", "Your answer", "lines", "", "", False, True)])
    if shown.kind not in ("in_doubt", "stand_in"):
        editable = [
            path
            for path in shown.editable
            if not any(fields.is_within(path, o) for o in shown.editable if o != path)
        ]
        return Answers(choices, [each for path in editable for each in _edit_inputs(shown, path)])
    run = await runs.by_uid(database, caller.token.tenant, stored.run)
    schema = checking.result_schema(await caller.link.described(run), stored.entry)
    if shown.kind == "in_doubt":
        [intent] = await run.ledger(database).numbered([stored.entry.facts.intent], bodies=False)
        # Only a run that can still come to the call would make it again. An undo needs no run.
        goes_on = run.status in ("running", "failed") and not run.cancelling and not intent.undone
        if effects.undone_by(intent):
            schema = {"type": "null"}
        elif not goes_on:
            del choices["retry"]
    if schema.get("type") == "null":
        choices["result"] = Choice(choices["result"].label, "resolve", "main", said={"happened": None})
        return Answers(choices, [])
    return Answers(choices, forms.inputs("happened", "", "The result", schema))


def _edit_inputs(shown: Request, path: str) -> list[forms.Input]:
    names = [each.rpartition(".")[2] for each in shown.editable]
    last = path.rpartition(".")[2]
    title = label(last if names.count(last) == 1 else path.replace(".", " "))
    value = fields.value_at(shown.arguments, path)
    return forms.inputs(f"edit.{path}", path, title, shown.schemas.get(path, {}), value)
