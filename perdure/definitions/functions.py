"""A user's function, with its parameters read once so that it can be called by name."""

import asyncio
import contextvars
import inspect
import re
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from datetime import timedelta
from typing import Any, get_type_hints

from perdure.definitions.injected import Call, Evidence
from perdure.errors import DefinitionError

Duration = float | timedelta
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not is_name(name):
        raise DefinitionError(
            f"{name!r} can't name {what}. Use 1 to 64 letters, digits, '_' and '-', starting with a letter."
        )
    return name


def seconds(value: Duration | None, what: str) -> float | None:
    if value is None:
        return None
    amount = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(amount, int | float) or not 0 < amount < 1e10:
        raise DefinitionError(f"{what} must be a positive number of seconds or a timedelta, not {value!r}.")
    return float(amount)


def at_least(value: int, least: int, what: str) -> int:
    if not isinstance(value, int) or value < least:
        raise DefinitionError(f"{what} must be a whole number of at least {least}, not {value!r}.")
    return value


def names(given: Collection[str], what: str) -> list[str]:
    if isinstance(given, str) or not all(isinstance(name, str) for name in given):
        raise DefinitionError(f"{what} takes a list of names, such as ['a', 'b'], not {given!r}.")
    return list(given)


class Function:
    def __init__(self, target: Callable[..., Any], owner: str) -> None:
        if not callable(target):
            raise DefinitionError(f"{owner} must be a function, not {target!r}.")
        self.target = target
        self.owner = owner
        self.is_async = inspect.iscoroutinefunction(target)
        try:
            hints = get_type_hints(target, include_extras=True) if inspect.isroutine(target) else {}
        except NameError as error:
            raise DefinitionError(f"{owner}: {error}. Define the type at module level, above it.") from None
        self.returns = hints.get("return", Any)
        self.types: dict[str, Any] = {}
        self.defaults: dict[str, Any] = {}
        self.injected: dict[str, type] = {}
        self.takes_any = False
        for name, parameter in inspect.signature(target).parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                self.takes_any = True
            elif parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                raise DefinitionError(f"{owner} is called by name, so {name!r} can't be positional-only.")
            elif hints.get(name) in (Call, Evidence):
                self.injected[name] = hints[name]
            else:
                self.types[name] = hints.get(name, Any)
                if parameter.default is not parameter.empty:
                    self.defaults[name] = parameter.default

    def wants(self, kind: type) -> bool:
        return kind in self.injected.values()

    def limit_to(self, offered: Collection[str]) -> "Function":
        """For a hook, which may take any of the names on offer. An untyped `call` is the `Call`."""
        if "call" in self.types and "call" not in offered:
            del self.types["call"]
            self.injected["call"] = Call
        for name in self.types:
            if name not in offered and name not in self.defaults:
                raise DefinitionError(
                    f"{self.owner} takes {name!r}, but can only be given: {', '.join(offered) or 'nothing'}."
                )
        return self

    async def run(self, values: Mapping[str, Any], injected: Call | Evidence | None = None) -> Any:
        arguments = {name: value for name, value in values.items() if self.takes_any or name in self.types}
        arguments |= dict.fromkeys(self.injected, injected)
        result = self.target(**arguments) if self.is_async else await _in_thread(self.target, arguments)
        return await result if inspect.isawaitable(result) else result


def _in_thread(target: Callable[..., Any], arguments: dict[str, Any]) -> "asyncio.Future[Any]":
    """A thread of its own for each call: in a pool, a few hung tools would starve all the others."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(target(**arguments))
        except Exception as error:
            # An asyncio future can't carry StopIteration.
            future.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)
        except BaseException as error:
            future.set_exception(RuntimeError(repr(error)))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return asyncio.wrap_future(future)
