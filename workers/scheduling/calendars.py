"""Writes a rule as Temporal's calendars.

Temporal's own reading of a cron line differs from cron's. It wants both the day of the month and the weekday
to match. When the clocks change it fires twice, late or not at all, depending on the zone. So the ticks
around each change are listed one by one, and `tick_of` says which tick a firing is for.
"""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import islice

from cronsim import CronSim
from temporalio.client import ScheduleCalendarSpec, ScheduleIntervalSpec, ScheduleRange, ScheduleSpec

from perdure.definitions.schedules import Rule

# Ticks around a change of the clocks are listed this far ahead. Workers renew the list every day.
_DAYS_AHEAD, _MOST_LISTED = 400, 500
# Temporal goes on skipping ticks for a while after the hour that repeats.
_AFTER_REPEAT = timedelta(hours=2)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DAY, _MINUTE = timedelta(days=1), timedelta(minutes=1)


def spec_of(rule: Rule, now: datetime) -> ScheduleSpec:
    if not rule.cron:
        return ScheduleSpec(intervals=[ScheduleIntervalSpec(timedelta(seconds=rule.every))])
    cron = CronSim(rule.cron, now)
    calendar = partial(
        ScheduleCalendarSpec,
        second=_ranges(cron.seconds),
        minute=_ranges(cron.minutes),
        hour=_ranges(cron.hours),
        month=_ranges(cron.months),
        comment=rule.cron,
    )
    # `L` and `LW` are negative here, and fall in a month's last days. `FRI#2` and `FRIL` are pairs.
    days = _ranges({day for each in cron.days for day in ([each] if each > 0 else range(26, 32))})
    weekdays = _ranges({(each[0] if isinstance(each, tuple) else each) % 7 for each in cron.weekdays})
    calendars = [calendar(day_of_month=days, day_of_week=weekdays)]
    if not cron.day_and:
        calendars = [calendar(day_of_month=days), calendar(day_of_week=weekdays)]
    # A calendar can't tell the hour's two passes apart. An interval as long as the time since 1970 can.
    listed = [
        ScheduleIntervalSpec(tick - _EPOCH) for tick in islice(_ticks_at_changes(rule, now), _MOST_LISTED)
    ]
    return ScheduleSpec(calendars=calendars, intervals=listed, time_zone_name=str(rule.zone))


def tick_of(rule: Rule, fired: datetime) -> datetime | None:
    """Return the tick that Temporal has fired for, or None if none is due on that day."""
    if not rule.cron or rule.is_tick(fired):
        return fired
    cron, local = CronSim(rule.cron, fired), fired.astimezone(rule.zone)
    if rule.is_tick(first_pass := local.replace(fold=0).astimezone(UTC)):
        return first_pass
    is_its_time = local.second in cron.seconds and local.minute in cron.minutes and local.hour in cron.hours
    # At any other time, a person has triggered the schedule.
    return None if is_its_time else fired


def _ranges(numbers: Iterable[int]) -> list[ScheduleRange]:
    return [ScheduleRange(number) for number in sorted(numbers)]


def _ticks_at_changes(rule: Rule, now: datetime) -> Iterator[datetime]:
    def offset(moment: datetime) -> timedelta:
        return moment.astimezone(rule.zone).utcoffset() or timedelta()

    today = now.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    for day in (today + number * _DAY for number in range(-1, _DAYS_AHEAD)):
        if not (back := offset(day) - offset(day + _DAY)):
            continue
        change = next(at for n in range(1441) if offset(at := day + n * _MINUTE) != offset(day))
        first, last = (
            (change - back, change + back + _AFTER_REPEAT) if back > timedelta() else (change, change)
        )
        tick = first - timedelta(seconds=1)
        while (tick := rule.next_time(tick)) <= last:
            yield tick
