"""Schedules as they are declared, and the ticks of a rule."""

from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

from perdure import DefinitionError, Pipeline, Resident, Schedule, Wakeup, step


@step
def work() -> None: ...


class Order(BaseModel):
    item: str


class Options(BaseModel):
    dry: bool = False


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"schedules": ["0 6 * * *"]}, "schedules"),
        ({"schedules": {"a": "sometimes"}}, "not a cron line"),
        ({"schedules": {"a": None}}, "cron line or an interval"),
        ({"schedules": {"a": 1.5}}, "whole seconds"),
        ({"schedules": {"a b": 60}}, "schedule"),
        ({"schedules": {"a": 60}, "timezone": "Paris"}, "no time zone"),
        ({"schedules": {"a": 60}, "input": Order}, "no input that fits"),
        ({"schedules": {"a": Schedule(60, input={"item": 3})}, "input": Order}, "no input that fits"),
        ({"schedules": {"a": Schedule(60, tenants="acme")}}, "list"),
        ({"schedules": {"a": Schedule(60, tenants=["No Way"])}}, "tenant"),
        ({"keep": timedelta()}, "keep"),
    ],
)
def test_a_bad_declaration_is_refused(options, says):
    with pytest.raises(DefinitionError, match=says):
        Pipeline("p", steps=[work], **options)


def test_an_input_is_needed_only_where_none_would_fit():
    def input_of(type, when=60):
        return Pipeline("p", steps=[work], input=type, schedules={"a": when}).schedules["a"].input.data

    assert input_of(Options) == {} and input_of(int | None) is None
    assert input_of(Order, Schedule(60, input=Order(item="tea"))) == {"item": "tea"}


@pytest.mark.parametrize(
    ("cron", "following"), [("30 2 * * *", "2025-10-27T01:30"), ("30 * * * *", "2025-10-26T01:30")]
)
def test_from_within_the_repeated_hour_a_residents_next_tick_is_still_to_come(cron, following):
    pipeline = Pipeline("p", input=Wakeup, steps=[work])
    resident = Resident("r", pipeline, schedules={"a": cron}, timezone="Europe/Paris")
    second_pass = datetime(2025, 10, 26, 1, 10, tzinfo=UTC)
    assert resident.next_time("a", second_pass).astimezone(UTC).isoformat().startswith(following)
