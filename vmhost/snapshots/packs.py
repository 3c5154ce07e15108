"""A pack is one stored object with up to 256 chunks, so a snapshot costs a few writes, not one per chunk.

It opens with the length of each slot. Manifests name slots, not offsets, so a pack can be rewritten without
its dead chunks while no manifest changes.
"""

import struct
from collections.abc import Collection, Sequence
from itertools import accumulate, pairwise

from perdure.vmhost.snapshots.objects import Objects

SLOTS = 256
_MAGIC = b"perdure1"
_HEADER = struct.Struct(f"<8s{SLOTS}I")


def encode(bodies: Sequence[bytes]) -> bytes:
    lengths = [len(body) for body in bodies] + [0] * (SLOTS - len(bodies))
    return b"".join([_HEADER.pack(_MAGIC, *lengths), *bodies])


def read(objects: Objects, name: str, slots: Sequence[int]) -> list[bytes]:
    """Return the chunks in `slots`. Raises ValueError if the pack is damaged, or is rewritten meanwhile."""
    spans = _spans(objects, name)
    wanted = [spans[slot] for slot in slots]
    if any(start == end for start, end in wanted):
        raise ValueError("a chunk is missing from it")
    return objects.get_ranges(name, wanted)


def live_bytes(objects: Objects, name: str, slots: Collection[int]) -> int:
    spans = _spans(objects, name)
    return _HEADER.size + sum(spans[slot][1] - spans[slot][0] for slot in slots)


def compact(objects: Objects, name: str, slots: Collection[int]) -> None:
    data = objects.get(name)
    spans = _parse(data[: _HEADER.size], len(data))
    objects.put(name, encode([data[a:b] if slot in slots else b"" for slot, (a, b) in enumerate(spans)]))


def _spans(objects: Objects, name: str) -> list[tuple[int, int]]:
    size = objects.size(name)
    if size is None:
        raise FileNotFoundError(name)
    return _parse(objects.get_ranges(name, [(0, _HEADER.size)])[0] if size else b"", size)


def _parse(header: bytes, size: int) -> list[tuple[int, int]]:
    if len(header) < _HEADER.size:
        raise ValueError("it is cut short")
    magic, *lengths = _HEADER.unpack(header)
    if magic != _MAGIC or _HEADER.size + sum(lengths) != size:
        raise ValueError("its index does not match its size")
    return list(pairwise(accumulate(lengths, initial=_HEADER.size)))
