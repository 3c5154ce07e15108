"""Files that pass between steps."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from perdure.errors import InvalidInput
from perdure.values import Contract

MAX_FILE_BYTES = 32 * 1024 * 1024
SHA256 = re.compile(r"[0-9a-f]{64}")


# Models are shown this docstring, so changing it changes their prompts.
class File(BaseModel):
    """A file in /workspace."""

    # An agent with a sandbox answers with the path, and Perdure copies the file out and fills in the rest.
    # In code, `call.save` or `client.upload` makes a `File`,
    # and `call.read` or `run.read` returns its bytes.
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


def files_named_in(data: Any) -> Iterator[File]:
    """Yield a `File` for each object in JSON data that has a file's path and hash, in order."""
    if isinstance(data, dict):
        path, sha256 = data.get("path"), data.get("sha256")
        if isinstance(path, str) and isinstance(sha256, str) and SHA256.fullmatch(sha256):
            yield File.model_construct(path=path, sha256=sha256)
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            if isinstance(each, dict | list):
                yield from files_named_in(each)


def declares_files(schema: dict[str, Any]) -> bool:
    """Return whether a JSON Schema has a `File` in it."""
    return any(
        each.get("description") == File.__doc__ for each in (schema, *schema.get("$defs", {}).values())
    )


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InvalidInput(f"{name} is over the limit for a file, which is {MAX_FILE_BYTES} bytes (32 MiB).")
