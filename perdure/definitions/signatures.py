"""Reads the signature of anything callable: through partials, methods, decorators and callable objects."""

import functools
import inspect
import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, get_type_hints


@dataclass(frozen=True)
class CallableInfo:
    """What is known of a callable once its wrappers are removed.

    `signature` has the parameters that a caller must still give, and `bound` the values of the others.
    """

    signature: inspect.Signature
    name: str | None
    description: str
    # Where annotations that are written as text are looked up.
    namespace: dict[str, Any]
    bound: dict[str, Any]
    hints: dict[str, Any]

    def without(self, names: Any) -> "CallableInfo":
        """Return a copy whose signature lacks these parameters."""
        left = [each for name, each in self.signature.parameters.items() if name not in names]
        return replace(self, signature=self.signature.replace(parameters=left))


def read(target: Any) -> CallableInfo:
    """Return a callable's name, docstring and signature, with its annotations evaluated."""
    found = _unwrap(target)
    written = {name: each.annotation for name, each in found.signature.parameters.items()}
    written["return"] = found.signature.return_annotation
    holder = SimpleNamespace(
        __annotations__={name: each for name, each in written.items() if each is not inspect.Signature.empty}
    )
    return replace(found, hints=get_type_hints(holder, found.namespace, include_extras=True))


def _unwrap(target: Any) -> CallableInfo:
    if isinstance(target, functools.partial):
        found = _unwrap(target.func)
        fixed = found.signature.bind_partial(*target.args, **target.keywords).arguments
        named = {name: value for name, value in fixed.items() if not _is_variadic(found, name)}
        found = replace(found.without(named), bound=found.bound | named | target.keywords)
        return _renamed(found, vars(target).get("__name__"), vars(target).get("__doc__"))
    if inspect.ismethod(target):
        found = _unwrap(target.__func__)
        first = [name for name in list(found.signature.parameters)[:1] if not _is_variadic(found, name)]
        return _renamed(found.without(first), None, found.description or _inherited_docstring(target))
    if hasattr(target, "__wrapped__"):
        found = _unwrap(target.__wrapped__)
        found = replace(found, signature=getattr(target, "__signature__", None) or found.signature)
        # Around a partial or an object, `functools.wraps` finds no name, and copies the class's docstring.
        plain = inspect.isroutine(inspect.unwrap(target))
        return _renamed(found, getattr(target, "__name__", None), target.__doc__) if plain else found
    if inspect.isroutine(target) or inspect.isclass(target) or hasattr(target, "__signature__"):
        module = sys.modules.get(getattr(target, "__module__", None) or "")
        namespace = getattr(target, "__globals__", None) or getattr(module, "__dict__", {})
        name, description = getattr(target, "__name__", None), target.__doc__ or ""
        signature = inspect.signature(target)
        if inspect.isclass(target):
            signature = signature.replace(return_annotation=signature.empty)
        return CallableInfo(signature, name, inspect.cleandoc(description), namespace, {}, {})
    found = replace(_unwrap(target.__call__), description=inspect.cleandoc(target.__call__.__doc__ or ""))
    return _renamed(found, getattr(target, "__name__", type(target).__name__), inspect.getdoc(target))


def _renamed(found: CallableInfo, name: str | None, description: str | None) -> CallableInfo:
    return replace(
        found, name=name or found.name, description=inspect.cleandoc(description or found.description)
    )


def _inherited_docstring(method: Any) -> str | None:
    """Find a method's docstring in its class's bases. `inspect.getdoc` would recurse through `Method`."""
    found = [vars(kind).get(getattr(method, "__name__", "")) for kind in type(method.__self__).__mro__]
    return next((each.__doc__ for each in found if inspect.isfunction(each) and each.__doc__), None)


def _is_variadic(found: CallableInfo, name: str) -> bool:
    parameter = found.signature.parameters[name]
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)


def is_async(target: Any) -> bool:
    """Return whether calling it only creates a coroutine. Any other callable may block, so needs a thread."""
    while isinstance(target, functools.partial):
        target = target.func
    return inspect.iscoroutinefunction(target) or inspect.iscoroutinefunction(type(target).__call__)


def is_unbound_method(target: Any) -> bool:
    """Return whether it is defined in a class's body, and still needs its `self` or `cls`."""
    if isinstance(target, classmethod):
        return True
    if isinstance(target, staticmethod) or inspect.ismethod(target) or not hasattr(target, "__get__"):
        return False
    holder = getattr(target, "__qualname__", "").rpartition(".")[0]
    if not holder or holder.endswith("<locals>") or not callable(target):
        return False
    return next(iter(_unwrap(target).signature.parameters), None) == "self"
