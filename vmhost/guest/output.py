"""What a command prints: a part of bounded size, and all of it in a file if it is longer."""

import contextlib
import os

FOLDER = "/var/log/perdure"
_LARGEST_FILE = 256 * 2**20
_RECENT_BYTES = 16 * 1024


class Output:
    """Keeps the start and the end of a stream: the end is where errors are."""

    def __init__(self, limit: int, name: str) -> None:
        self.total = 0
        # The file that has the stream's first `saved_bytes`, once it has passed the limit.
        self.saved = ""
        self.saved_bytes = 0
        self._limit = limit
        self._name = name
        self._kept = bytearray()
        self._recent = 0, b""
        self._room = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if self.total + len(data) > self._limit:
            self._save(data if self.total > self._limit else bytes(self._kept))
        self.total += len(data)
        self._recent = self.total, (self._recent[1] + data)[-_RECENT_BYTES:]
        middle = self._limit // 2
        del self._kept[middle : middle + max(0, len(self._kept) - self._limit)]

    def value(self) -> bytes:
        notice = b"\n[... cut from %d bytes ...]\n" % self.total
        if self.total <= self._limit or self._limit < 4 * len(notice):
            return bytes(self._kept)
        middle = self._limit // 2
        return bytes(self._kept[:middle] + notice + self._kept[middle + len(notice) :])

    def since(self, offset: int) -> tuple[int, bytes]:
        """Return the stream's length, and what follows `offset` as far as it is recent."""
        total, recent = self._recent
        return total, recent[max(0, len(recent) - (total - offset)) :]

    def _save(self, data: bytes) -> None:
        """Append to the file. It takes at most half of the free disk, so that the command can go on."""
        with contextlib.suppress(OSError):
            if self.total <= self._limit:
                os.makedirs(FOLDER, exist_ok=True)
                disk = os.statvfs(FOLDER)
                self._room = min(_LARGEST_FILE, disk.f_bavail * disk.f_frsize // 2)
            room, self._room = self._room, 0
            if room:
                with open(f"{FOLDER}/{self._name}", "ab") as file:
                    written = file.write(data[:room])
                self.saved, self.saved_bytes = file.name, self.saved_bytes + written
                self._room = room - written
