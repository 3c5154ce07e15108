"""A policy that could not work is refused where it is written."""

import pytest
from pydantic import BaseModel, SecretStr

from perdure import Approval, DefinitionError, Escalate, Pipeline, step, tool
from tests.paying import Invoice, Payments, each_form


@each_form
@pytest.mark.parametrize(
    ("policy", "why"),
    [
        ({"quorum": 0}, "quorum must be a whole number"),
        ({"quorum": True}, "quorum must be a whole number"),
        ({"exclude_starter": "no"}, "True or False"),
        ({"editable": "cents"}, "a list of names"),
        ({"editable": ["cnets"]}, "'cnets', which is no field"),
        ({"editable": ["cents.more"]}, "no field"),
        ({"amount": "total"}, "'total', which is no field"),
        ({"remind": -1}, "positive number"),
        ({"remind": 10, "expires": 5}, "expires before remind"),
        ({"escalate": Escalate(after=10, roles=["cfo"]), "expires": 5}, "expires before escalate"),
        ({"escalate": {"after": 5}}, "an Escalate"),
    ],
)
def test_a_wrong_option_is_named(form, policy, why):
    with pytest.raises(DefinitionError, match=why):
        Payments().pipeline(form, **policy)


@pytest.mark.parametrize(
    "given", [{"after": None, "roles": ["cfo"]}, {"after": 5, "roles": []}, {"after": 5, "roles": "cfo"}]
)
def test_an_escalation_needs_a_time_and_roles(given):
    with pytest.raises(DefinitionError):
        Escalate(**given)


def test_a_policy_needs_an_approval():
    with pytest.raises(DefinitionError, match="has quorum but no approval"):
        tool(effect="once", name="pay", quorum=2)(lambda: None)


def test_a_field_must_be_one_field_and_no_secret():
    class Account(BaseModel):
        key: SecretStr

    @step
    def draft(input: Invoice) -> Invoice:
        return input

    with pytest.raises(DefinitionError, match=r"input\.cents or draft\.cents"):
        Pipeline(
            "p", input=Invoice, steps=[draft, Approval("ok", over=["input", "draft"], editable=["cents"])]
        )
    with pytest.raises(DefinitionError, match="holds a secret"):
        Pipeline("p", input=Account, steps=[Approval("ok", editable=["input"])])
