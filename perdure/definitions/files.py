"""Files that pass between steps."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from perdure.values import Contract

MAX_FILE_BYTES = 32 * 1024 * 1024


# Models are shown this docstring, so changing it changes their prompts.
class File(BaseModel):
    """A file in /workspace."""

    # An agent with a sandbox answers with the path, and Perdure copies the file out and fills in the rest.
    # In code, `call.save` makes a `File`, and `call.read` or `run.read` returns its bytes.
    path: Annotated[str, Field(min_length=1, max_length=1024)]
    sha256: SkipJsonSchema[str | None] = None
    size: SkipJsonSchema[int | None] = None


def holds_files(contract: Contract) -> bool:
    """Return whether a value of this type can contain a `File`."""
    return any(issubclass(kind, File) for kind in contract.declared.classes)


def files_in(value: Any) -> Iterator[File]:
    """Yield every `File` inside a typed value."""
    if isinstance(value, File):
        yield value
    elif isinstance(value, dict):
        yield from files_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from files_in(item)
    elif isinstance(value, BaseModel) or hasattr(value, "__dataclass_fields__"):
        yield from files_in(vars(value))
