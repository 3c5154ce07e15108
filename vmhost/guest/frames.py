"""The frames that host and guest exchange: a JSON header and a binary body.

A frame is one line, with a checksum. Whatever precedes it, such as half a frame from before a restore, the
reader is back in step at the next newline.
"""

import json
import zlib
from typing import Any

# Snapshots hold a running agent, so every later host must go on speaking each version that it finds in one.
PROTOCOL = 1
MAX_HEADER_BYTES = 65536

Header = dict[str, Any]


def encode(header: Header, body: bytes = b"") -> bytes:
    escaped = body.replace(b"\x1b", b"\x1b\x01").replace(b"\n", b"\x1b\x02")
    content = json.dumps(header).encode() + b"\t" + escaped
    return b"\n%08x%b\n" % (zlib.crc32(content), content)


class Decoder:
    """Holds at most about twice `max_body_bytes`, and skips whatever is not a frame."""

    def __init__(self, max_body_bytes: int) -> None:
        self._limit = 2 * max_body_bytes + MAX_HEADER_BYTES
        self._line = bytearray()

    def feed(self, data: bytes) -> list[tuple[Header, bytes]]:
        *ends, rest = data.split(b"\n")
        frames = []
        for end in ends:
            self._line += end
            if self._line and (frame := _decode(bytes(self._line))):
                frames.append(frame)
            self._line.clear()
        self._line += rest
        if len(self._line) > self._limit:
            self._line.clear()
        return frames


def _decode(line: bytes) -> tuple[Header, bytes] | None:
    content = line[8:]
    if line[:8] != b"%08x" % zlib.crc32(content):
        return None
    text, _, escaped = content.partition(b"\t")
    try:
        header = json.loads(text[:MAX_HEADER_BYTES])
    except (ValueError, RecursionError):
        return None
    if not isinstance(header, dict):
        return None
    return header, escaped.replace(b"\x1b\x02", b"\n").replace(b"\x1b\x01", b"\x1b")
