"""A handle on a run's VM, through which a person looks into it."""

import asyncio
import contextlib
import os
import shlex
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from perdure.client.link import Link
from perdure.client.looking import checkpoints, copying, diffing, ports, trees
from perdure.client.looking.checkpoints import Saved
from perdure.client.looking.permission import Credentials
from perdure.client.looking.ports import VmPort
from perdure.client.looking.records import VmCheckpoint, VmCopy, VmDiff, VmOutput
from perdure.client.looking.session import GuestError, Session, Stream, joined
from perdure.errors import Conflict, Forbidden, InvalidInput, Unavailable
from perdure.logs import logger
from perdure.messages.signals import WAKE
from perdure.store.ledger import Ledger, kinds, live_changes, looks, runs
from perdure.store.ledger.entries import NewEntry
from perdure.store.ledger.relay import KeyPair
from perdure.store.tenants import quotas

MAX_OUTPUT_BYTES = 64 * 2**20
_LONGEST_COMMAND = 100_000


class VmShell:
    """A shell that runs in a VM. Read its output while you write, or a full pipe will stop both."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._exit_code: int | None = None
        # After a live shell's block, the entry of the VM's new checkpoint.
        self.checkpoint: int | None = None

    async def read(self, *, errors: bool = False) -> bytes:
        """Return the next output, or none at its end. With `errors`, read standard error instead."""
        return await self._stream.read(errors=errors)

    async def write(self, data: bytes) -> None:
        """Send input."""
        await self._stream.write(data)

    async def end_input(self) -> None:
        """Close standard input. A terminal has no such end: send it Ctrl-D."""
        await self._stream.end_input()

    async def resize(self, rows: int, columns: int) -> None:
        """Change the terminal's size."""
        await self._stream.ask("resize", size=[rows, columns])

    async def wait(self) -> int:
        """Wait for the shell to end, and return its exit code."""
        if self._exit_code is None:
            self._exit_code = (await self._stream.ask("wait") or b"\xff")[0]
        return self._exit_code


class VmHandle:
    """Looks into a run's VM. Get one from `RunHandle.vm`.

    Every method but `checkpoints` needs the role `inspector`, is recorded in the ledger first, and works on a
    clone that has no network. `at` is a ledger entry, and means the last checkpoint up to it. By default it
    is the latest.
    """

    def __init__(
        self, link: Link, tenant: str, run_id: str, sandbox: str | None, credentials: Credentials
    ) -> None:
        self._link, self._tenant, self._run_id = link, tenant, run_id
        self._sandbox, self._credentials = sandbox, credentials

    async def checkpoints(self) -> list[VmCheckpoint]:
        """List the VM's checkpoints, oldest first. With no sandbox named, those of all the run's VMs."""
        return await checkpoints.listed(await self._ledger(), self._sandbox)

    async def run(
        self, command: str | Sequence[str], *, input: bytes = b"", at: int | None = None, live: bool = False
    ) -> VmOutput:
        """Run a line of shell, or a program with its arguments. It may print up to 64 MiB.

        `live` is as for `shell`.
        """
        output = {False: bytearray(), True: bytearray()}
        async with self.shell(command, at=at, live=live) as shell:

            async def feed() -> None:
                await shell.write(input)
                await shell.end_input()

            async def collect(errors: bool) -> None:
                while data := await shell.read(errors=errors):
                    output[errors] += data
                    if sum(map(len, output.values())) > MAX_OUTPUT_BYTES:
                        raise InvalidInput(f"The command printed more than {MAX_OUTPUT_BYTES // 2**20} MiB.")

            tasks = [asyncio.create_task(work) for work in (feed(), collect(False), collect(True))]
            try:
                await asyncio.gather(*tasks[1:])
                code = await shell.wait()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
        stdout, stderr = map(bytes, output.values())
        return VmOutput(exit_code=code, stdout=stdout, stderr=stderr, checkpoint=shell.checkpoint)

    @contextlib.asynccontextmanager
    async def shell(
        self,
        command: str | Sequence[str] = "",
        *,
        terminal: tuple[int, int] | None = None,
        term: str = "dumb",
        at: int | None = None,
        live: bool = False,
    ) -> AsyncIterator[VmShell]:
        """Start a shell for the length of an `async with` block. With no `command`, it reads its input.

        `terminal` gives it a terminal of so many rows and columns, of the type `term`. With `live`, which
        also needs the role `admin`, the clone becomes the parked VM's next checkpoint when the block ends
        without an error. If /workspace has changed, that voids the approvals which cover it.
        """
        line = os.fsencode(command if isinstance(command, str) else shlex.join(command))
        if len(line) > _LONGEST_COMMAND or b"\0" in line:
            raise InvalidInput(f"A command has at most {_LONGEST_COMMAND:,} bytes, and no NUL.")
        saved = await self._checkpoint(at)
        async with self._look("shell", line.decode(errors="backslashreplace"), saved, live=live) as session:
            await session.start(saved.seq)
            stream = await session.stream("shell", line, size=terminal, term=term[:100])
            shell = VmShell(stream)
            yield shell
            if live:
                await stream.ask("close")
                try:
                    shell.checkpoint = await session.save()
                except (Conflict, GuestError) as error:
                    raise Conflict(f"What the live shell did was not kept. {error}") from None
        if live:
            await self._wake_run()

    async def diff(
        self, start: int | None = None, end: int | None = None, *, path: str = "/workspace"
    ) -> VmDiff:
        """Compare a folder at two checkpoints. `start` defaults to the one before `end`.

        A `start` of 0 is the VM as it began.
        """
        trees.check_path(path)
        ledger = await self._ledger()
        history = await checkpoints.up_to(ledger, self._sandbox, end)
        last = history[-1]
        if start is None:
            start = checkpoints.before_last(history)
        elif start:
            start = (await checkpoints.up_to(ledger, last.facts.sandbox, start))[-1].seq
        async with self._look("diff", path, last, start) as session:
            files = await diffing.compare(session, path, start, last.seq)
        return VmDiff(sandbox=last.facts.sandbox, start=start, end=last.seq, path=path, files=files)

    async def copy(
        self,
        path: str,
        destination: str | Path = ".",
        *,
        at: int | None = None,
        max_bytes: int = copying.MAX_BYTES,
    ) -> VmCopy:
        """Copy a file or folder out, to a new path or into a folder. A relative `path` is under /workspace.

        Nothing is overwritten, and a copy that fails leaves nothing behind.
        """
        trees.check_path(path)
        target, saved = copying.destination_of(path, Path(destination)), await self._checkpoint(at)
        async with self._look("cp", path, saved) as session:
            await session.start(saved.seq)
            records = trees.read(session, path, content=True)
            return await copying.write(records, path, target, max_bytes, saved.seq)

    @contextlib.asynccontextmanager
    async def open(self, port: int, *, local_port: int = 0, at: int | None = None) -> AsyncIterator[VmPort]:
        """Lead a port on 127.0.0.1, by default a free one, to the guest's, for an `async with` block."""
        if not (0 < port < 65536 and 0 <= local_port < 65536):
            raise InvalidInput("A port is a number from 1 to 65535.")
        saved = await self._checkpoint(at)
        with ports.listen(local_port) as listener:
            async with self._look("open", f"port {port}", saved) as session:
                await session.start(saved.seq)
                async with ports.forwarding(session, listener, port):
                    yield VmPort(session, listener.getsockname()[1], saved.seq)

    async def _ledger(self) -> Ledger:
        return (await runs.find(self._link.database, self._tenant, self._run_id)).ledger(self._link.database)

    async def _checkpoint(self, at: int | None) -> Saved:
        return (await checkpoints.up_to(await self._ledger(), self._sandbox, at))[-1]

    @contextlib.asynccontextmanager
    async def _look(
        self, action: str, what: str, saved: Saved, *earlier: int, live: bool = False
    ) -> AsyncIterator[Session]:
        """Record a look or its refusal. The same transaction asks the VM hosts for its clone."""
        ledger, keys = await self._ledger(), KeyPair()
        person, refusal = await self._credentials.judge(self._link, await runs.current(ledger), live)
        async with ledger.locked() as ledger:
            if live and not refusal:
                try:
                    await live_changes.require_safe(ledger, saved)
                except Conflict as error:
                    refusal = Conflict(f"A live shell is not safe now. {error}")
            if not refusal and (most := await quotas.vm_limit_reached(ledger)) is not None:
                refusal = Forbidden(f"The tenant {self._tenant!r} is at its limit of {most} running VMs.")
            facts = kinds.Look(
                action=action, checkpoints=[*earlier, saved.seq], live=live, refused=bool(refusal)
            )
            said = person.said() | {"sandbox": saved.facts.sandbox, "what": what}
            said |= {"why": str(refusal)} if refusal else {}
            [entry] = await ledger.append([NewEntry(facts, looks.POSITION, said, topic=looks.TOPIC)])
            if not refusal:
                look = await looks.add(ledger, entry.seq, saved.facts.host, keys.public)
        if refusal:
            raise refusal
        async with joined(self._link.database, look, keys) as session:
            yield session

    async def _wake_run(self) -> None:
        """Have the run replace its open requests now. Otherwise it does so when one is answered."""
        try:
            run = await runs.find(self._link.database, self._tenant, self._run_id)
            await self._link.ensure_workflow(run, signal=WAKE)
        except Unavailable as error:
            logger.warning("The run could not be told of its VM's new checkpoint: %s", error)
