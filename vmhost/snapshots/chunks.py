"""Turns files into chunks in packs, and back. Every chunk is verified against its hash when it is read."""

import contextvars
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import zstandard
from blake3 import blake3

from perdure.logs import logger
from perdure.vmhost.errors import SnapshotDamaged, StorageFailed
from perdure.vmhost.snapshots import packs, sparse
from perdure.vmhost.snapshots.manifest import Chunk, FileMap
from perdure.vmhost.snapshots.objects import Objects
from perdure.vmhost.snapshots.seal import Seal
from perdure.vmhost.snapshots.sparse import CHUNK_BYTES, ZEROS

_READERS = 8
_SECTOR_BYTES = 1024
_RUN_OF_BITS = re.compile("1+")


class ChunkWriter:
    """Writes the chunks that `known` lacks into packs named `root`/`stem`-N.pack."""

    def __init__(self, objects: Objects, root: str, stem: str, seal: Seal, known: Iterable[Chunk] = ()):
        self._objects = objects
        self._root = root
        self._stem = stem
        self._seal = seal
        self._known = {chunk.hash: chunk for chunk in known}
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._bodies: list[bytes] = []
        self.packs: list[str] = []

    def add(self, path: Path, template: tuple[Path, FileMap] | None = None) -> FileMap:
        """Store the chunks of a file that differ from the template's file, and return their map."""
        inherited = template[1].chunks if template else {}
        # A chunk of the template that the loop below does not meet has become zeros.
        changes: dict[int, Chunk | None] = dict.fromkeys(inherited)
        with (template[0] if template else path).open("rb", buffering=0) as original:
            for index, data in sparse.chunks(path):
                sectors = 0
                if index in inherited:
                    old = os.pread(original.fileno(), CHUNK_BYTES, index * CHUNK_BYTES)
                    if old == data:
                        del changes[index]
                        continue
                    if len(old) == len(data):
                        sectors, data = _difference(old, data)
                digest = blake3(data).hexdigest()
                chunk = self._known.get(digest) or self._append(digest, data)
                changes[index] = chunk._replace(sectors=sectors)
        return FileMap(size=path.stat().st_size, chunks=changes)

    def flush(self) -> None:
        if self._bodies:
            self._objects.put(f"{self._root}/{self._pack}", packs.encode(self._bodies))
            self.packs.append(self._pack)
            self._bodies.clear()

    @property
    def _pack(self) -> str:
        return f"{self._stem}-{len(self.packs)}.pack"

    def _append(self, digest: str, data: bytes) -> Chunk:
        chunk = self._known[digest] = Chunk(digest, self._pack, len(self._bodies))
        self._bodies.append(self._seal.close(digest, self._compressor.compress(data)))
        if len(self._bodies) == packs.SLOTS:
            self.flush()
        return chunk


def apply(objects: Objects, root: str, seal: Seal, files: dict[str, FileMap], folder: Path) -> None:
    """Write mapped chunks into the files in `folder`, which are the template's or absent."""
    places: dict[str, dict[Chunk, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))

    def apply_pack(pack: str) -> None:
        chunks = list(places[pack])
        for chunk, data in zip(chunks, _read(objects, f"{root}/{pack}", seal, chunks), strict=True):
            for target, index in places[pack][chunk]:
                _write(target, index, data, chunk.sectors)

    with ExitStack() as opened:
        for name, file in files.items():
            target = os.open(folder / Path(name).name, os.O_WRONLY | os.O_CREAT, 0o666)
            opened.callback(os.close, target)
            os.truncate(target, file.size)
            for index, chunk in file.chunks.items():
                if chunk:
                    places[chunk.pack][chunk].append((target, index))
                else:
                    _write(target, index, ZEROS[: max(0, file.size - index * CHUNK_BYTES)])
        # The caller's context holds the fields of log records. Each thread needs a copy of its own.
        context = contextvars.copy_context()
        with ThreadPoolExecutor(_READERS) as pool:
            list(pool.map(lambda pack: context.copy().run(apply_pack, pack), places))


def _read(objects: Objects, pack: str, seal: Seal, chunks: list[Chunk], again: bool = True) -> list[bytes]:
    try:
        bodies = packs.read(objects, pack, [chunk.slot for chunk in chunks])
        return [_verify(chunk, body, seal) for chunk, body in zip(chunks, bodies, strict=True)]
    except FileNotFoundError:
        raise SnapshotDamaged(f"The chunks in {pack} are missing from {objects.url}.") from None
    except (ValueError, zstandard.ZstdError, StorageFailed) as error:
        if again:
            # A garbage collection may have compacted the pack while we were reading it.
            logger.info("Reading %s again, after %s.", pack, type(error).__name__)
            return _read(objects, pack, seal, chunks, again=False)
        if isinstance(error, StorageFailed):
            raise
        raise SnapshotDamaged(f"A chunk in {pack} of {objects.url} is corrupt: {error}.") from error


def _verify(chunk: Chunk, body: bytes, seal: Seal) -> bytes:
    compressed = seal.open(chunk.hash, body)
    if not 0 <= zstandard.frame_content_size(compressed) <= CHUNK_BYTES:
        raise ValueError("it has the wrong size")
    data = zstandard.decompress(compressed)
    if blake3(data).hexdigest() != chunk.hash:
        raise ValueError("it does not match its hash")
    return data


def _difference(old: bytes, new: bytes) -> tuple[int, bytes]:
    """Return a bit mask of the sectors that differ, and their bytes.

    A running kernel changes a few bytes in very many chunks, so whole chunks would mostly repeat the old.
    """
    sectors = 0
    changed = []
    for number, start in enumerate(range(0, len(new), _SECTOR_BYTES)):
        sector = new[start : start + _SECTOR_BYTES]
        if not old.startswith(sector, start):
            sectors |= 1 << number
            changed.append(sector)
    return sectors, b"".join(changed)


def _write(file: int, index: int, data: bytes, sectors: int = 0) -> None:
    """Write a whole chunk, or else each run of the sectors in the mask."""
    rest, start = memoryview(data), index * CHUNK_BYTES
    if not sectors:
        _write_all(file, rest, start)
    elif sectors.bit_count() != len(range(0, len(data), _SECTOR_BYTES)):
        raise ValueError("A chunk's sectors do not match its mask.")
    for run in _RUN_OF_BITS.finditer(f"{sectors:b}"[::-1]):
        length = len(run[0]) * _SECTOR_BYTES
        _write_all(file, rest[:length], start + run.start() * _SECTOR_BYTES)
        rest = rest[length:]


def _write_all(file: int, data: memoryview, offset: int) -> None:
    # A disk that fills up cuts one write short, and refuses the next.
    while data:
        written = os.pwrite(file, data, offset)
        data, offset = data[written:], offset + written
