"""Writes into a running VM's disk, at the places that its guest has named."""

from pathlib import Path

from pydantic import NonNegativeInt, TypeAdapter, ValidationError

from perdure.vmhost.errors import StorageFailed, VmLost

_EXTENTS = TypeAdapter(list[tuple[NonNegativeInt, NonNegativeInt]])


def fill(disk: Path, extents: bytes, data: bytes) -> None:
    """Spread `data` over the extents, which are the guest's JSON and not trusted. This blocks."""
    try:
        places, size = _EXTENTS.validate_json(extents), disk.stat().st_size
        if sum(length for _, length in places) != len(data) or any(sum(each) > size for each in places):
            raise VmLost("The VM named blocks that are not on its disk.")
        rest = memoryview(data)
        with disk.open("r+b") as file:
            for offset, length in places:
                file.seek(offset)
                file.write(rest[:length])
                rest = rest[length:]
    except ValidationError:
        raise VmLost("The VM sent a malformed reply.") from None
    except OSError as error:
        raise StorageFailed(f"The VM's disk can't be written: {error}") from error
