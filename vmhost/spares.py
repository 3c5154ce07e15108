"""Copies of templates' files that are made ahead of need, so that a cold wake does not wait for one."""

import asyncio
import shutil
from pathlib import Path

from perdure.logs import logger
from perdure.vmhost.images.templates import Template
from perdure.vmhost.threads import in_thread

# With less free disk than this, a host keeps no files that only save time: hot VMs need room to grow.
SPARE_DISK_BYTES = 2**30
_MOST_TEMPLATES = 4
# A copy waits this long, so that it does not slow the first command of the VM that took the last one.
_DELAY_SECONDS = 0.5


class Spares:
    """Holds one unused copy of each of the templates that were last launched."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # The ids of the templates whose copies are whole, oldest first.
        self._ready: list[str] = []
        self._copying: asyncio.Task[None] | None = None

    async def clone(self, template: Template, folder: Path) -> None:
        """Make `folder`, with the template's files in it."""
        if template.bundle.id in self._ready:
            self._ready.remove(template.bundle.id)
            (self._folder / template.bundle.id).rename(folder)
        else:
            await in_thread(_copy, template, folder)

    def replenish(self, template: Template) -> None:
        """Begin a copy for the next VM of this template, unless there is one or another is being made."""
        if template.bundle.id not in self._ready and (self._copying is None or self._copying.done()):
            self._copying = asyncio.create_task(self._add(template))

    async def make_room(self) -> None:
        """Delete the copies if the disk is nearly full."""
        if self._ready and not self._has_room():
            await self.clear()

    async def clear(self) -> None:
        """Delete every copy, also those that an earlier worker left."""
        if self._copying:
            self._copying.cancel()
            await asyncio.wait([self._copying])
        self._ready.clear()
        await in_thread(shutil.rmtree, self._folder, True)

    def _has_room(self) -> bool:
        return shutil.disk_usage(self._folder.parent).free > SPARE_DISK_BYTES

    async def _add(self, template: Template) -> None:
        await asyncio.sleep(_DELAY_SECONDS)
        if len(self._ready) == _MOST_TEMPLATES:
            await in_thread(shutil.rmtree, self._folder / self._ready.pop(0), True)
        folder = self._folder / template.bundle.id
        try:
            if self._has_room():
                await in_thread(_copy, template, folder)
                self._ready.append(template.bundle.id)
        except OSError as error:
            logger.info("No spare copy of the template %s is kept: %s", template.bundle.id, error)
            await in_thread(shutil.rmtree, folder, True)


def _copy(template: Template, folder: Path) -> None:
    folder.mkdir(mode=0o700, parents=True)
    template.clone(folder)
