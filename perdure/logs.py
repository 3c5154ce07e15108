"""Perdure's logger, and the tenant, run and position that its records carry.

    with about(tenant="acme", run="order-17"):
        logger.warning("The call will be tried again in %g s.", pause)

A record never holds payloads, secrets or users' text. Log names, numbers and the types of errors.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

logger = logging.getLogger("perdure")


class _Fields(NamedTuple):
    tenant: str | None = None
    run: str | None = None
    position: str | None = None


FIELDS = _Fields._fields
_UNKNOWN = _Fields()
_current: ContextVar[_Fields] = ContextVar("perdure.logs", default=_UNKNOWN)


@contextmanager
def about(
    *, tenant: str | None = None, run: str | None = None, position: str | None = None
) -> Iterator[None]:
    """Set the attributes `tenant`, `run` and `position` of every record that Perdure logs in the block.

    A field that is not given keeps the value of the enclosing block. A task that is created in the block
    keeps the fields for as long as it lives, as it does any context variable.
    """
    outer = _current.get()
    token = _current.set(
        _Fields(
            outer.tenant if tenant is None else tenant,
            outer.run if run is None else run,
            outer.position if position is None else position,
        )
    )
    try:
        yield
    finally:
        _current.reset(token)


def fields() -> dict[str, str | None]:
    """Return the fields of the enclosing block, as `about` takes them."""
    return _current.get()._asdict()


@contextmanager
def apart() -> Iterator[None]:
    """Drop the enclosing block's run and position, for work that goes on to serve other runs."""
    token = _current.set(_Fields(_current.get().tenant))
    try:
        yield
    finally:
        _current.reset(token)


def _adding_fields(make_record: Callable[..., logging.LogRecord]) -> Callable[..., logging.LogRecord]:
    def make_record_with_fields(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        # Other loggers' records are left alone: `extra={"run": ...}` raises if the attribute exists.
        if f"{record.name}.".startswith("perdure."):
            record.__dict__.update(_current.get()._asdict())
        return record

    return make_record_with_fields


# A filter on `logger` would miss the records of its children, and the handlers belong to the app.
logging.setLogRecordFactory(_adding_fields(logging.getLogRecordFactory()))
