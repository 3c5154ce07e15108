"""Named objects in a folder or on S3. Every call blocks, and a `put` that returned is durable."""

import contextlib
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, cast
from urllib.parse import unquote, urlsplit

from obstore.exceptions import BaseError
from obstore.store import LocalStore, S3Store

from perdure.errors import SetupError
from perdure.logs import logger
from perdure.vmhost.errors import StorageFailed


@dataclass(frozen=True)
class Listed:
    name: str
    size: int
    modified: float


class Objects:
    """An object store. A missing object raises FileNotFoundError; any other failure, StorageFailed."""

    def __init__(self, url: str, options: Mapping[str, str] | None = None) -> None:
        self.url = url
        self._folder: Path | None = None
        self._store: LocalStore | S3Store
        parts = urlsplit(url)
        if parts.scheme not in ("", "file", "s3"):
            raise SetupError(f"The snapshot store must be a folder, file://... or s3://..., not {url!r}.")
        try:
            if parts.scheme == "s3":
                self._store = _open_s3(url, options or {})
            else:
                self._folder = Path(unquote(parts.path) if parts.scheme else url).expanduser().absolute()
                _make_folder(self._folder)
                self._store = LocalStore(self._folder)
        except (OSError, BaseError) as error:
            raise SetupError(f"The snapshot store {url} can't be opened: {_summary(error)}") from error

    def put(self, name: str, data: bytes) -> None:
        with self._failures("write to"):
            if self._folder is None:
                self._store.put(name, data, use_multipart=False)
                return
            # obstore's local store never calls fsync.
            try:
                write_durably(self._folder / name, data)
            except FileNotFoundError:
                logger.debug("Writing %s again: a garbage collection removed its empty folder.", name)
                write_durably(self._folder / name, data)

    def get(self, name: str) -> bytes:
        with self._failures("read"):
            return bytes(self._store.get(name).bytes())

    def get_ranges(self, name: str, ranges: Sequence[tuple[int, int]]) -> list[bytes]:
        starts, ends = zip(*ranges, strict=True)
        with self._failures("read"):
            return [bytes(part) for part in self._store.get_ranges(name, starts=starts, ends=ends)]

    def size(self, name: str) -> int | None:
        with contextlib.suppress(FileNotFoundError), self._failures("read"):
            return self._store.head(name)["size"]
        return None

    def under(self, prefix: str) -> list[Listed]:
        with self._failures("list"):
            found = self._store.list(prefix).collect()
        return [Listed(item["path"], item["size"], item["last_modified"].timestamp()) for item in found]

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError), self._failures("delete from"):
            self._store.delete(name)
        if self._folder:
            with contextlib.suppress(OSError):
                (self._folder / name).parent.rmdir()

    @contextlib.contextmanager
    def _failures(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, BaseError) as error:
            # S3 answers 404 for a missing bucket as for a missing object.
            if self._folder is None and "NoSuchBucket" in str(error):
                raise StorageFailed(
                    f"The bucket {urlsplit(self.url).netloc!r} does not exist. "
                    "Create it, or name another in PERDURE_VM_STORE_URL."
                ) from error
            if isinstance(error, FileNotFoundError):
                raise
            message = f"Could not {action} the snapshot store {self.url}: {_summary(error)}"
            raise StorageFailed(message) from error


def write_durably(path: Path, data: bytes) -> None:
    _make_folder(path.parent)
    draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}.draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def _open_s3(url: str, options: Mapping[str, str]) -> S3Store:
    return S3Store.from_url(
        url,
        config=cast(Any, dict(options)),
        client_options={"allow_http": True, "timeout": timedelta(minutes=5)},
        # The VM is paused meanwhile, and the caller tries again anyway.
        retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=30)},
    )


def _summary(error: Exception) -> str:
    """Return an error's message without the dump of its Rust error, which obstore appends."""
    return str(error).partition("\n\n")[0]
