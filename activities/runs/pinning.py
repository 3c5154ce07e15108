"""Fixes what a run's sandboxes start from, as the run begins: each image's digest, and a copy of the files.

This is done by the app's worker, since VM hosts have neither the app's code nor its disk.
"""

import hashlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from perdure.activities.core import workspace
from perdure.activities.runs import packing
from perdure.definitions.functions import in_thread
from perdure.errors import InvalidInput, SetupError
from perdure.messages.plan import Plan
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import NewEntry, of_kind
from perdure.store.ledger.kinds.sources import PinnedFiles, PinnedImage
from perdure.store.ledger.pieces import PIECE_BYTES, Pieces
from perdure.vmhost.images import references

MAX_ARCHIVE_BYTES = 4 * 2**30


async def pin(ledger: Ledger, plan: Plan, master_key: str | None) -> list[NewEntry]:
    """Store what the plan's sandboxes need, and return the entries that name it.

    Raises `InvalidInput` or `SetupError` if an image or a file can't be had.
    """
    entries = []
    # Sandboxes with the same reference get the same digest, even if its tag moves at this moment.
    images: dict[str, tuple[str, Any]] = {}
    for name, sandbox in plan.sandboxes.items():
        image, files = sandbox.spec.get("image"), sandbox.spec.get("files")
        if not (image or files) or await _goes_on_from_earlier_task(ledger, name):
            continue
        try:
            if image:
                digest, payload = images[image] = images.get(image) or await _image(ledger, image, master_key)
                facts = PinnedImage(sandbox=name, image=image, digest=digest)
                entries.append(NewEntry(facts, f"!image:{name}", payload, topic="image"))
            if files:
                entries.append(await _files(ledger, name, files, sandbox.spec["disk_mib"], master_key))
        except OSError as error:
            raise InvalidInput(f"The sandbox {name!r} needs {error.filename}: {error.strerror}.") from None
    return entries


async def _goes_on_from_earlier_task(ledger: Ledger, name: str) -> bool:
    """Whether a resident has lent the run a VM that has its image and files already."""
    lent = of_kind(await ledger.latest(workspace.topic(name), bodies=False), kinds.VmState)
    return any(each.facts.snapshot and not each.facts.snapshot.startswith("template-") for each in lent)


async def _image(ledger: Ledger, image: str, master_key: str | None) -> tuple[str, Any]:
    """Return an image's digest, and the payload of its entry."""
    archive = references.archive(image)
    if archive is None:
        return await references.resolve(image), ...
    path, digest = archive.path.absolute(), hashlib.sha256()
    if not path.is_file():
        raise InvalidInput(f"There is no image archive {path} on the worker's machine.")
    if path.stat().st_size > MAX_ARCHIVE_BYTES:
        raise InvalidInput(f"{path} is past the limit of {MAX_ARCHIVE_BYTES} bytes. Push it to a registry.")

    def read() -> Iterator[bytes]:
        with path.open("rb") as file:
            while piece := file.read(PIECE_BYTES):
                digest.update(piece)
                yield piece

    names = await _store(await Pieces.of(ledger, master_key), read())
    return f"sha256:{digest.hexdigest()}", {"pieces": names}


async def _files(
    ledger: Ledger, name: str, files: dict[str, str], disk_mib: int, master_key: str | None
) -> NewEntry:
    try:
        found: packing.Listing = await in_thread(lambda: packing.listing(files, disk_mib))
        names = await _store(await Pieces.of(ledger, master_key), packing.pieces(found, PIECE_BYTES))
    except (InvalidInput, SetupError) as error:
        raise type(error)(f"The files of the sandbox {name!r} can't be copied. {error}") from None
    facts = PinnedFiles(sandbox=name, entries=len(found), bytes=sum(each.size for each in found.values()))
    return NewEntry(facts, f"!upload:{name}", {"pieces": names})


async def _store(store: Pieces, pieces: Iterator[bytes]) -> list[str]:
    names = []
    while piece := await in_thread(partial(next, pieces, None)):
        names.append(await store.save(piece))
    return names
