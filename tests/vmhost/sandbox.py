"""Drives one VM as a workflow does: a command, then its checkpoint, which is the next command's base."""

import os
import secrets
from pathlib import Path

from perdure.testing import eventually
from perdure.vmhost import Shell, Vm
from perdure.vmhost.snapshots.tenant import tenant_root

PATIENCE = float(os.environ.get("PERDURE_TEST_PATIENCE", "1"))
_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("PERDURE_TEST_CACHE") or _USER_CACHE / "perdure/vm")

# Answers with its pid, a count kept in memory, and its place in a file that has no name any more.
WITNESS = """
mkfifo /tmp/ask /tmp/answer; seq 100 999 > /tmp/lines
(exec 3</tmp/lines; rm /tmp/lines
 while read </tmp/ask; do read line <&3; echo $BASHPID $((++count)) $line >/tmp/answer; done) &
echo $!
"""
ASK_WITNESS = "echo >/tmp/ask; cat /tmp/answer"


class Sandbox:
    def __init__(self, host, vm, base=None):
        self.host = host
        self.vm = vm
        self.base = base
        self.workspace = None

    def fork(self, name):
        return Sandbox(self.host, Vm(self.vm.tenant, name, self.vm.spec), self.base)

    async def perform(self, operation):
        key = secrets.token_hex(4)
        result = await self.host.run(self.vm, self.base, key, operation)
        self._stand_on(await self.host.checkpoint(self.vm, self.base, key))
        return result

    async def sh(self, command):
        result = await self.perform(shell(command))
        assert result.exit_code == 0, result
        return result.output.decode().strip()

    async def park(self):
        self._stand_on(await self.host.park(self.vm, self.base))

    async def wake(self):
        return (await self.host.wake(self.vm, self.base)).tier

    async def until_console_shows(self, text):
        async def shown():
            return text in await self.host.logs(self.vm)

        await soon(shown)

    def stored_folder(self):
        return Path(self.host.config.store_url) / tenant_root(self.vm.tenant)

    def _stand_on(self, checkpoint):
        self.base, self.workspace = checkpoint.snapshot, checkpoint.workspace


def shell(command, **options):
    return Shell(command, **{"timeout": 120 * PATIENCE, **options})


async def soon(probe):
    return await eventually(probe, timeout=120 * PATIENCE)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
