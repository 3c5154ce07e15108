"""An app: the pipelines and residents of one Python file or module."""

import contextlib
import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from types import ModuleType
from typing import Any

from perdure.definitions.pipeline import Pipeline
from perdure.definitions.residents import Resident
from perdure.errors import DefinitionError


class App:
    """The pipelines and residents that one worker serves.

    `lifespan` is an async context manager or generator. What it yields is `call.resources` in every call.
    """

    def __init__(
        self, pipelines: Iterable[Pipeline | Resident], lifespan: Callable[[], Any] | None = None
    ) -> None:
        self.pipelines: dict[str, Pipeline] = {}
        self.residents: dict[str, Resident] = {}
        for each in pipelines:
            if isinstance(each, Resident):
                self._add_resident(each)
            else:
                self._add(each)
        if inspect.isasyncgenfunction(lifespan):
            lifespan = contextlib.asynccontextmanager(lifespan)
        self.lifespan: Callable[[], AbstractAsyncContextManager[Any]] = lifespan or contextlib.nullcontext

    def _add(self, pipeline: Pipeline) -> None:
        if self.pipelines.setdefault(pipeline.name, pipeline) is not pipeline:
            raise DefinitionError(f"Two pipelines are named {pipeline.name!r}. Rename one.")

    def _add_resident(self, resident: Resident) -> None:
        if self.residents.setdefault(resident.name, resident) is not resident:
            raise DefinitionError(f"Two residents are named {resident.name!r}. Rename one.")
        self._add(resident.pipeline)
        if resident.upkeep:
            self._add(resident.upkeep)


def load_app(target: str | Path) -> App:
    """Import a file or a dotted module, and take its module-level pipelines, residents and `lifespan`."""
    target = str(target)
    is_file = target.endswith(".py") or "/" in target
    if is_file and not Path(target).is_file():
        raise DefinitionError(f"The app {target} is not a file.")
    try:
        module = _import_file(Path(target).resolve()) if is_file else _import_module(target)
    except (Exception, SystemExit) as error:
        raise DefinitionError(f"The app {target} fails to import{_describe(error)}") from error
    pipelines = [value for value in vars(module).values() if isinstance(value, Pipeline | Resident)]
    if not pipelines:
        raise DefinitionError(f"The app {target} has no module-level Pipeline.")
    return App(pipelines, getattr(module, "lifespan", None))


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    # It keeps its file's name so that the files beside it can import it, unless another module has that name.
    name = f"perdure_app_{path.stem}" if path.stem in sys.modules or "." in path.stem else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise ImportError("its name must end in .py")
    sys.path.append(str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(error: BaseException) -> str:
    """Describe an import error, with the line of the app that led to it."""
    if isinstance(error, SyntaxError):
        if error.lineno is None:
            # Python gives no line number for NUL bytes, which usually mean that the file is UTF-16.
            return f": {error.msg}. Save it as UTF-8."
        return f" ({error.filename}, line {error.lineno}): SyntaxError: {error.msg}"
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    place = f" ({own[0].filename}, line {own[0].lineno})" if own else ""
    kind = "" if isinstance(error, DefinitionError) else f"{type(error).__name__}: "
    return f"{place}: {kind}{error}"
