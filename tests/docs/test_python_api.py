"""docs/python-api.md is generated from the code, and must be in step with it."""

from importlib import import_module

import griffe

from scripts import python_api
from tests.docs.pages import spans


def test_the_page_is_up_to_date():
    up_to_date = python_api.PAGE.read_text("utf-8") == python_api.render(python_api.load_package())
    assert up_to_date, "docs/python-api.md is out of date. Run `make docs`, and commit the result."


def test_the_page_has_every_name_that_is_exported_at_run_time():
    listed = {span.content for span in spans(python_api.PAGE, "code_inline")}
    exported = {
        prefix + name for path, prefix in python_api.MODULES.items() for name in import_module(path).__all__
    }
    assert exported - listed <= {"reply"}


def test_overloads_are_shown_instead_of_the_implementation():
    source = '''
        from typing import Generic, TypeVar, overload

        T = TypeVar("T")

        class Client(Generic[T]):
            @overload
            async def start(self, name: str, /) -> object:
                """Start a run of <NAME>."""
            @overload
            async def start(self, *, kind: type[T]) -> T: ...
            async def start(self, *args, **kwargs): ...
    '''
    with griffe.temporary_visited_module(source) as module:
        heading, code, text = python_api.describe(module["Client"], "Client", set())
    assert heading == "#### `Client.start`"
    assert code.splitlines()[1:-1] == [
        "@overload",
        "async def start(name: str, /) -> object",
        "@overload",
        "async def start(*, kind: type[T]) -> T",
    ]
    assert text == "Start a run of &lt;NAME>."
