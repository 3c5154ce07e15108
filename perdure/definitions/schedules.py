"""When something recurs: a cron line in a time zone, or an interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from perdure.definitions.options import Duration, by_text, check_name, of_type, seconds
from perdure.errors import DefinitionError, InvalidInput
from perdure.messages.positions import DEFAULT_TENANT, check_tenant
from perdure.values import Contract, Misfit, Stored, capture


class Schedule:
    """One of a pipeline's `schedules`, for when a cron line or an interval alone is not enough.

    - `when`: a cron line, such as `"0 6 * * MON"`, or an interval of whole seconds.
    - `input`: each run's input.
    - `tenants`: each of these gets a run at each tick.
    """

    def __init__(
        self, when: str | Duration, *, input: Any = ..., tenants: Sequence[str] = (DEFAULT_TENANT,)
    ) -> None:
        self.when, self.input, self.tenants = when, input, tenants


@dataclass(frozen=True)
class Rule:
    """A cron line in a zone, or else an interval in seconds."""

    zone: tzinfo
    cron: str = ""
    every: float = 0

    def __str__(self) -> str:
        """The rule as it is stored. It names the zone, so that a new zone makes it a new rule."""
        return f"{self.zone} {self.cron}" if self.cron else f"every {self.every}"

    def next_time(self, after: datetime) -> datetime:
        """Return the first tick after a moment, in UTC.

        As in cron, a fixed time of day comes once on the day that the clocks go back, and at the end of the
        gap on the day that they skip it.
        """
        after = after.astimezone(UTC)
        if not self.cron:
            return after + timedelta(seconds=self.every)
        # From within the repeated hour, cronsim would give that hour's first pass, which is over.
        ticks = (tick.astimezone(UTC) for tick in CronSim(self.cron, after.astimezone(self.zone)))
        return next(tick for tick in ticks if tick > after)

    def is_tick(self, moment: datetime) -> bool:
        # From a second before, a time that the clocks skip might already be behind.
        return self.next_time(moment - timedelta(seconds=1)) == moment


def zone_named(name: str, label: str) -> tzinfo:
    of_type(name, str, f"{label}: timezone", "a name such as 'Europe/Paris'")
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise DefinitionError(
            f"{label}: there is no time zone {name!r}. Write one such as 'Europe/Paris'."
        ) from None


def rule_for(when: str | Duration, zone: tzinfo, what: str) -> Rule:
    if not isinstance(when, str):
        if (every := seconds(when, what)) is None:
            raise DefinitionError(f"{what} needs a cron line or an interval.")
        return Rule(zone, every=every)
    try:
        next(CronSim(when, datetime.now(zone)))
    except (CronSimError, StopIteration) as error:
        raise DefinitionError(
            f"{what} is not a cron line such as '0 8 * * 1-5': {str(error) or 'it never comes'}."
        ) from None
    return Rule(zone, cron=when)


@dataclass(frozen=True)
class PipelineSchedule:
    """A pipeline's schedule, checked. With no `input`, each run is given the time of its tick."""

    rule: Rule
    tenants: tuple[str, ...]
    input: Stored | None


def pipeline_schedules(
    given: Mapping[str, Any] | None, timezone: str, contract: Contract, label: str
) -> dict[str, PipelineSchedule]:
    zone, found = zone_named(timezone, label), {}
    for name, each in by_text(given, object, f"{label}: schedules", "cron lines or intervals").items():
        what = f"{label}: the schedule {check_name(name, 'a schedule')!r}"
        schedule = each if isinstance(each, Schedule) else Schedule(each)
        rule = rule_for(schedule.when, zone, what)
        if not rule.cron and (rule.every < 1 or rule.every % 1):
            raise DefinitionError(f"{what} needs an interval of whole seconds.")
        found[name] = PipelineSchedule(rule, _tenants(schedule, what), _input(schedule, contract, what))
    return found


def _tenants(schedule: Schedule, what: str) -> tuple[str, ...]:
    tenants = schedule.tenants
    if isinstance(tenants, str) or not isinstance(tenants, Sequence) or not tenants:
        raise DefinitionError(f"{what}: tenants takes a list of at least one tenant's name.")
    try:
        return tuple(dict.fromkeys(map(check_tenant, tenants)))
    except InvalidInput as error:
        raise DefinitionError(f"{what}: {error}") from None


def _input(schedule: Schedule, contract: Contract, what: str) -> Stored | None:
    if schedule.input is ... and contract.type is datetime:
        return None
    problem = ""
    for value in [None, {}] if schedule.input is ... else [schedule.input]:
        given = capture(value)
        try:
            contract.admit(given)
        except Misfit as error:
            problem = str(error)
        else:
            return given
    raise DefinitionError(f"{what} has no input that fits ({problem}). Write Schedule(when, input=...).")
