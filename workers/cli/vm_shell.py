"""Connects this process's standard streams to a shell in a VM. Each way returns the shell's exit code."""

import asyncio
import codecs
import contextlib
import os
import queue
import signal
import sys
import termios
import threading
import tty
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

from perdure.client import VmHandle, VmShell
from perdure.client.looking.handle import MAX_OUTPUT_BYTES
from perdure.errors import InvalidInput
from perdure.workers.cli.terminal import note, print_json, printable

T = TypeVar("T")
Command = str | Sequence[str]
Sink = Callable[[bytes], Awaitable[None]]

_STDIN, _STDOUT, _STDERR = 0, 1, 2
_LEAVE = b"\r~."


def at_terminal() -> bool:
    return os.isatty(_STDIN) and os.isatty(_STDOUT)


@contextlib.contextmanager
def interrupted_by_signals() -> Iterator[None]:
    """Treat SIGTERM and SIGHUP as Ctrl-C, so that the terminal is restored and the clone goes at once."""
    numbers = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN]
    loop = asyncio.get_running_loop()
    for number in numbers:
        loop.add_signal_handler(number, signal.raise_signal, signal.SIGINT)
    try:
        yield
    finally:
        for number in numbers:
            loop.remove_signal_handler(number)


async def on_terminal(vm: VmHandle, command: Command, at: int | None, live: bool) -> int:
    """Hand the terminal to the guest. Its output is not escaped."""
    term, loop = os.environ.get("TERM", "xterm"), asyncio.get_running_loop()
    with interrupted_by_signals():
        async with vm.shell(command, terminal=_size(), term=term, at=at, live=live) as shell:
            kept = "Changes are kept when it exits" if live else "Nothing here changes the run"
            note(f"This is a clone of the VM, with no network. {kept}. Enter ~. breaks off.")
            before, resized = termios.tcgetattr(_STDIN), asyncio.Event()
            # The size may have changed while the clone was starting.
            resized.set()
            loop.add_signal_handler(signal.SIGWINCH, resized.set)
            tty.setraw(_STDIN, termios.TCSANOW)
            try:
                code = await _attend(shell, [_writer(_STDOUT)], _type(shell), _follow_size(shell, resized))
            finally:
                loop.remove_signal_handler(signal.SIGWINCH)
                with contextlib.suppress(termios.error):
                    termios.tcsetattr(_STDIN, termios.TCSAFLUSH, before)
    _report(shell)
    return code


async def _on_pipes(vm: VmHandle, command: Command, at: int | None, live: bool, *, exact: bool) -> int:
    sinks = [
        _writer(file) if exact and not os.isatty(file) else _escaping(_writer(file))
        for file in (_STDOUT, _STDERR)
    ]
    with interrupted_by_signals():
        async with vm.shell(command, at=at, live=live) as shell:
            code = await _attend(shell, sinks, _feed(shell))
    _report(shell)
    return code


escaped, raw = partial(_on_pipes, exact=False), partial(_on_pipes, exact=True)


async def as_json(vm: VmHandle, command: Command, at: int | None, live: bool) -> int:
    stdout, stderr = bytearray(), bytearray()

    async def keep(output: bytearray, data: bytes) -> None:
        output += data
        if len(stdout) + len(stderr) > MAX_OUTPUT_BYTES:
            raise InvalidInput(f"With --json, a command may print up to {MAX_OUTPUT_BYTES // 2**20} MiB.")

    with interrupted_by_signals():
        async with vm.shell(command, at=at, live=live) as shell:
            code = await _attend(shell, [partial(keep, stdout), partial(keep, stderr)], _feed(shell))
    texts = {"stdout": stdout.decode(errors="replace"), "stderr": stderr.decode(errors="replace")}
    print_json({"exit_code": code, **texts, "checkpoint": shell.checkpoint})
    return code


async def _attend(shell: VmShell, sinks: list[Sink], *beside: Coroutine[Any, Any, None]) -> int:
    """Pass the output, and then the errors, to their sinks until the shell ends. `beside` runs meanwhile."""

    async def drain(sink: Sink, errors: bool) -> None:
        while data := await shell.read(errors=errors):
            await sink(data)
        await sink(b"")

    draining = [asyncio.create_task(drain(sink, bool(number))) for number, sink in enumerate(sinks)]
    others = [asyncio.create_task(work) for work in beside]
    try:
        await asyncio.gather(*draining)
        return await shell.wait()
    finally:
        for task in draining + others:
            task.cancel()
        await asyncio.gather(*draining, *others, return_exceptions=True)


async def _feed(shell: VmShell) -> None:
    reading = _Blocking()
    with contextlib.suppress(OSError):
        while data := await reading.call(os.read, _STDIN, 256 * 1024):
            await shell.write(data)
    await shell.end_input()


async def _type(shell: VmShell) -> None:
    """Send keystrokes. Reading never waits for the guest, so that a person can leave one that hangs."""
    reading, recent, typed = _Blocking(), b"\r", asyncio.Queue[bytes]()

    async def send() -> None:
        while True:
            await shell.write(await typed.get() + b"".join(typed.get_nowait() for _ in range(typed.qsize())))

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(send())
        while (data := await reading.call(os.read, _STDIN, 65536)) and _LEAVE not in recent + data:
            recent = (recent + data)[1 - len(_LEAVE) :]
            typed.put_nowait(data)
        signal.raise_signal(signal.SIGINT)


async def _follow_size(shell: VmShell, resized: asyncio.Event) -> None:
    while await resized.wait():
        resized.clear()
        await shell.resize(*_size())


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(_STDOUT)
    return rows or 24, columns or 80


def _writer(file: int) -> Sink:
    writing = _Blocking()

    async def write(data: bytes) -> None:
        while data:
            data = data[await writing.call(os.write, file, data) :]

    return write


def _escaping(sink: Sink) -> Sink:
    decoder = codecs.getincrementaldecoder("utf-8")("backslashreplace")

    async def write(data: bytes) -> None:
        text = printable(decoder.decode(data, final=not data))
        await sink(text.encode(sys.stdout.encoding, "backslashreplace"))

    return write


def _report(shell: VmShell) -> None:
    if shell.checkpoint:
        note(f"The VM's new checkpoint is entry {shell.checkpoint}.")


class _Blocking:
    """Makes calls in a thread that the process does not wait for, since a read of input may never return."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        result = Future[T]()
        self._calls.put((partial(function, *arguments), result))
        return await asyncio.wrap_future(result)

    def _work(self) -> None:
        while True:
            function, result = self._calls.get()
            if result.set_running_or_notify_cancel():
                try:
                    result.set_result(function())
                except OSError as error:
                    result.set_exception(error)
