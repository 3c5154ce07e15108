"""A user's function, with its parameters read once so that it can be called by name."""

import asyncio
import contextvars
import functools
import inspect
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future
from typing import Any

from perdure.definitions import signatures
from perdure.definitions.injected import Call, Evidence
from perdure.errors import DefinitionError


class Function:
    """A user's callable, with its parameters sorted into those that take values and those that are injected.

    `owner` names it in error messages, as in "The tool 'pay'".
    """

    def __init__(self, target: Callable[..., Any], owner: str) -> None:
        if not callable(target):
            raise DefinitionError(f"{owner} must be a function, not {target!r}.")
        self.target = target
        self.owner = owner
        try:
            found = signatures.read(target)
        except NameError as error:
            raise DefinitionError(f"{owner}: {error}. Define the type at module level, above it.") from None
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"{owner}: its parameters can't be read ({error}).") from None
        hints = found.hints
        self.is_async = signatures.is_async(target)
        self.name, self.description = found.name, found.description
        # What a `functools.partial` has fixed. Hooks may read it, and no caller can set it.
        self.bound = found.bound
        self.returns = hints.get("return", Any)
        self.types: dict[str, Any] = {}
        self.defaults: dict[str, Any] = {}
        self.injected: dict[str, type] = {}
        self.takes_any = False
        # The names that it takes through `**arguments`, where those are known.
        self.keywords: list[str] = []
        for name, parameter in found.signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                self.takes_any = True
            elif parameter.kind is parameter.VAR_POSITIONAL:
                raise DefinitionError(
                    f"{owner} is called by name, so it can't take *{name}. "
                    "If that is a decorator's wrapper, put @functools.wraps on it."
                )
            elif parameter.kind is parameter.POSITIONAL_ONLY:
                raise DefinitionError(f"{owner} is called by name, so {name!r} can't be positional-only.")
            elif hints.get(name) in (Call, Evidence):
                self.injected[name] = hints[name]
            else:
                self.types[name] = hints.get(name, Any)
                if parameter.default is not parameter.empty:
                    self.defaults[name] = parameter.default

    @property
    def offers(self) -> list[str]:
        """The names of its arguments, bound ones included. Its hooks may take any of them."""
        return [*self.types, *self.bound, *self.keywords]

    def wants(self, kind: type) -> bool:
        """Return whether it has a parameter of the type `kind`, which is `Call` or `Evidence`."""
        return kind in self.injected.values()

    def limit_to(self, offered: Collection[str]) -> "Function":
        """Refuse a hook that needs an argument which is not in `offered`, and return the hook.

        A parameter named `call` gets the `Call` even with no annotation, unless that name is offered.
        """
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
        """Call the function with those of `values` that it takes. A sync function runs in a thread."""
        wanted = values.keys() - self.bound.keys() if self.takes_any else self.types
        arguments = {name: value for name, value in values.items() if name in wanted}
        arguments |= dict.fromkeys(self.injected, injected)
        called = functools.partial(self.target, **arguments)
        result = called() if self.is_async else await in_thread(called)
        return await result if inspect.isawaitable(result) else result


def in_thread(target: Callable[[], Any]) -> "asyncio.Future[Any]":
    """Run `target` in a new thread. With a pool, a few hung tools would starve all the others."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(target())
        except Exception as error:
            # An asyncio future can't carry StopIteration.
            future.set_exception(RuntimeError(repr(error)) if isinstance(error, StopIteration) else error)
        except BaseException as error:
            future.set_exception(RuntimeError(repr(error)))

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return asyncio.wrap_future(future)
