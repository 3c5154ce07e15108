"""Values that the generated types do not reach: those of release 0.1.0, iterators, and migrated ones."""

import itertools
from collections.abc import Iterable
from typing import Annotated, Any

import pytest
from pydantic import AfterValidator, BaseModel, Field, PlainSerializer, PlainValidator, PrivateAttr, SecretStr

from perdure import Pipeline, step
from perdure.activities.tenants.secrets import masked
from perdure.values import Contract, Misfit, Stored, capture
from perdure.values.encoding import MAX_YIELDED


class Order(BaseModel):
    cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)]
    dry_run: bool = Field(False, validation_alias="dryRun")
    tags: set[str] = set()


def test_what_release_0_1_0_stored_is_read_as_its_approver_saw_it():
    contract, stored = Contract(Order, "order"), Stored({"cents": 500, "dry_run": True, "tags": ["b", "a"]})
    order = contract.restore(stored)
    assert (order.cents, order.dry_run, order.tags) == (500, True, {"a", "b"})
    assert contract.refresh(stored).same(stored)


def test_an_iterator_in_a_field_is_kept_as_its_items_and_an_endless_one_is_refused():
    class Batch(BaseModel):
        numbers: Iterable[int]

    contract = Contract(Batch, "batch")
    assert list(contract.restore(contract.admit(capture(Batch(numbers=range(3))))).numbers) == [0, 1, 2]
    with pytest.raises(Misfit, match="numbers"):
        contract.admit(capture(Batch(numbers=itertools.count())))


def test_no_iterator_is_stored_as_what_was_left_of_it():
    contract = Contract(list[Any], "items")
    for items in ([1, object(), 3], range(MAX_YIELDED + 2)):
        assert contract.capture(iter(items)).problem


def test_an_iterator_that_is_no_part_of_the_value_is_not_read():
    class Ticket(BaseModel):
        text: str
        _serials = PrivateAttr(default_factory=itertools.count)

    ticket, bound, contract = Ticket(text="a"), itertools.count(), Contract(Ticket, "ticket")
    copy = contract.restore(contract.admit(capture(ticket)))
    assert masked("no pin 1234", {"ids": bound, "pin": SecretStr("1234")}) == "no pin **********"
    assert (copy.text, next(copy._serials), next(ticket._serials), next(bound)) == ("a", 0, 0, 0)


def test_a_class_that_only_its_serializer_knows_must_come_back_equal():
    class Money:
        def __init__(self, cents):
            self.cents = cents

    def bill(write):
        read = PlainValidator(lambda given: Money(given), json_schema_input_type=int)

        class Bill(BaseModel):
            total: Annotated[Money, read, PlainSerializer(write, return_type=int)]

        contract = Contract(Bill, "bill")
        return contract.restore(contract.admit(capture(Bill(total=250))))

    assert bill(lambda money: money.cents).total.cents == 250
    with pytest.raises(Misfit, match=r"total\.cents does not come back equal"):
        bill(lambda money: money.cents // 100)


def test_a_migration_is_given_secrets_and_excluded_fields_and_no_validator_runs_again():
    class Before(Order):
        pin: SecretStr
        note: str = Field(exclude=True)

    class After(Order):
        code: SecretStr
        note: str = Field(exclude=True)

    @step
    def login() -> After: ...

    pipeline = Pipeline("p", steps=[login], migrations={"login": [lambda old: old | {"code": old["pin"]}]})
    lifted = pipeline.migrated(
        "login", Contract(Before, "old").store(Before(cents=5, pin="1234", note="n")), 1
    )
    after = pipeline.contracts["login"].restore(lifted)
    assert (after.cents, after.code.get_secret_value(), after.note) == (500, "1234", "n")
    assert "1234" not in str(lifted.shown())
