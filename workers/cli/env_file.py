"""`perdure --env-file FILE`: settings kept in a file of NAME=VALUE lines."""

import io
import os
from pathlib import Path

from dotenv.parser import parse_stream

from perdure.errors import InvalidInput

MAX_BYTES = 2**20


def load_env_file(path: Path) -> None:
    """Add the file's variables to the environment, where they are not set. A bad line refuses it all."""
    variables: dict[str, str] = {}
    # Not load_dotenv, which skips a line that it can't read, and expands the $ in a password.
    for line in parse_stream(io.StringIO(_read(path), newline=None)):
        if line.key is None and not line.error:
            continue
        text = line.original.string
        if line.key is None or line.value is None or "\0" in text or not _is_name(line.key):
            blank_lines = text[: -len(text.lstrip())].count("\n")
            # The line itself is left out, since it may hold a secret.
            raise InvalidInput(f"{path}, line {line.original.line + blank_lines}: expected NAME=VALUE.")
        variables[line.key] = line.value
    for name, value in variables.items():
        if not os.environ.get(name):
            # The same bytes under any locale.
            os.environ[name] = os.fsdecode(value.encode())


def _is_name(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def _read(path: Path) -> str:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InvalidInput(f"{path} is larger than {MAX_BYTES // 2**20} MiB.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise InvalidInput(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InvalidInput(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error
