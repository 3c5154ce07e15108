"""The stored description of a snapshot, a template or an image."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import zstandard
from pydantic import BaseModel

from perdure.vmhost.drivers.base import Identity
from perdure.vmhost.errors import SnapshotIncompatible

FORMAT = 1


class Chunk(NamedTuple):
    hash: str  # blake3 of the plain bytes
    pack: str
    slot: int
    # Bit N says that the Nth sector differs from the template's, and only those are stored. 0 means all.
    sectors: int = 0


class FileMap(BaseModel):
    """A file as chunks, by index. None is zeros; an absent index is as in the template, or else zeros."""

    size: int
    chunks: dict[int, Chunk | None]


class Platform(BaseModel):
    """What a VM's memory and device state depend on."""

    identity: Identity
    image: str
    kernel: str  # blake3 of vmlinux
    kernel_arguments: str
    protocol: int
    memory_mib: int
    cpus: int


class Manifest(BaseModel):
    format: int = FORMAT
    files: dict[str, FileMap]
    template: str | None = None  # None in a template or an image
    platform: Platform | None = None  # None in an image
    workspace: str = ""

    def chunks(self) -> list[Chunk]:
        return [chunk for file in self.files.values() for chunk in file.chunks.values() if chunk]

    def encode(self) -> bytes:
        return zstandard.ZstdCompressor(write_checksum=True).compress(self.model_dump_json().encode())

    @classmethod
    def decode(cls, data: bytes) -> "Manifest":
        """Raises ValueError or ZstdError if it is damaged."""
        fields = json.loads(zstandard.decompress(data))
        if fields["format"] > FORMAT:
            raise SnapshotIncompatible(
                f"This snapshot has format {fields['format']}, from a later release. Upgrade Perdure here."
            )
        return cls.model_validate(fields)


@dataclass(frozen=True)
class Bundle:
    """An image or a template, with its files on this machine."""

    id: str
    folder: Path
    manifest: Manifest
