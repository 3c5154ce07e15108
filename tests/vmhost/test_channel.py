"""The host's side of the conversation with a guest, against a scripted guest that misbehaves."""

import asyncio
import contextlib
import os
import signal
import socket
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perdure.vmhost import ReadFile, Shell, VmLost, blocks, instance
from perdure.vmhost.drivers.base import Vmm
from perdure.vmhost.drivers.process import CONSOLE_BYTES, PID_FILE, Process, boot_id, kill_orphan
from perdure.vmhost.guest import frames
from perdure.vmhost.instance import Instance


@given(junk=st.binary(), body=st.binary(), cut=st.integers(0, 20), step=st.integers(1, 50))
def test_a_frame_gets_through_whatever_came_before(junk, body, cut, step):
    frame = frames.encode({"id": "a\n\t"}, body + b"\x1b\x02\n")
    stream = junk + frame[:cut] + frame
    decoder = frames.Decoder(1000)
    decoded = [found for at in range(0, len(stream), step) for found in decoder.feed(stream[at : at + step])]
    assert decoded == [({"id": "a\n\t"}, body + b"\x1b\x02\n")]


def test_an_endless_frame_takes_bounded_memory():
    decoder = frames.Decoder(1000)
    tracemalloc.start()
    for _ in range(500):
        decoder.feed(b"x" * 65536)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20
    assert decoder.feed(frames.encode({"id": "1"})) == [({"id": "1"}, b"")]


class ScriptedVmm(Vmm):
    def __init__(self, process, answer):
        self.process, self._answer = process, answer

    async def connect(self):
        ours, theirs = socket.socketpair()
        self.guest = asyncio.create_task(self._serve(*await asyncio.open_unix_connection(sock=theirs)))
        return await asyncio.open_unix_connection(sock=ours)

    async def _serve(self, reader, writer):
        decoder = frames.Decoder(2**20)
        with contextlib.closing(writer), contextlib.suppress(OSError):
            while data := await reader.read(65536):
                for request, _ in decoder.feed(data):
                    answer = ({}, b"") if request["op"] in ("resume", "clock") else self._answer
                    if answer:
                        writer.write(frames.encode({**answer[0], "id": request["id"]}, answer[1]))

    async def save(self):
        raise AssertionError("nothing that this guest says should lead to a snapshot")

    resume = save


@pytest.fixture
async def guest_that_answers(tmp_path):
    async with contextlib.AsyncExitStack() as stack:

        async def start(answer):
            async def launch():
                return ScriptedVmm(await Process.spawn(["sleep", "600"], tmp_path), answer)

            guest = await Instance.start(launch(), timeout_factor=1)
            stack.push_async_callback(guest.kill)
            return guest

        yield start


@pytest.mark.parametrize("fields", [{"exit_code": "0"}, {"seconds": float("nan")}, {"error": "x" * 5000}])
async def test_a_malformed_reply_ends_the_vm(guest_that_answers, fields):
    guest = await guest_that_answers((fields, b""))
    with pytest.raises(VmLost, match="malformed"):
        await guest.perform("k", Shell("true"))
    assert not guest.vmm.process.alive


@pytest.mark.parametrize("fields", [{}, {"workspace": "<b>no hash</b>"}])
async def test_only_a_hash_is_taken_for_a_workspace_hash(guest_that_answers, fields):
    with pytest.raises(VmLost):
        await (await guest_that_answers((fields, b""))).pause()


async def test_the_host_enforces_limits_that_the_guest_ignores(guest_that_answers):
    guest = await guest_that_answers(({}, b"x" * 100_000))
    for operation in (Shell("true", output_limit=10), ReadFile("f", limit=10)):
        result = await guest.perform("k", operation)
        assert (result.output, result.truncated) == (b"x" * 10, True)


async def test_a_silent_guest_is_ended(guest_that_answers, monkeypatch):
    guest = await guest_that_answers(None)
    monkeypatch.setattr(instance, "_REPLY_SECONDS", 0.1)
    with pytest.raises(VmLost, match="did not answer"):
        await guest.perform("k", Shell("true", timeout=0.1))
    assert not guest.vmm.process.alive


async def test_only_the_end_of_the_console_is_kept(tmp_path):
    process = await Process.spawn(["seq", "200000"], tmp_path)
    await process.wait()
    assert len(process.console()) == CONSOLE_BYTES
    assert process.console().endswith("200000\n")


async def test_an_orphan_is_killed_but_not_a_process_that_got_its_pid(tmp_path):
    stranger = await Process.spawn(["sleep", "600"], tmp_path)
    (tmp_path / PID_FILE).write_text((tmp_path / PID_FILE).read_text() + "0")
    kill_orphan(tmp_path)
    os.killpg(stranger.pid, signal.SIGTERM)
    await asyncio.wait_for(stranger.wait(), 60)

    orphan = await Process.spawn(["sleep", "600"], tmp_path)
    kill_orphan(tmp_path)
    await asyncio.wait_for(orphan.wait(), 60)
    assert (stranger.exit_code, orphan.exit_code) == (-signal.SIGTERM, -signal.SIGKILL)


async def test_the_pid_file_is_as_released_versions_wrote_it(tmp_path):
    process = await Process.spawn(["sleep", "600"], tmp_path)
    try:
        ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[19]
        assert (tmp_path / PID_FILE).read_text() == f"{process.pid} {boot_id()}/{ticks}"
    finally:
        await process.kill()


@pytest.mark.parametrize(
    "extents", [b"[[0, 3]]", b"[[0, 2], [7, 2]]", b"[[-1, 4]]", b"[[0, 4, 1]]", b"{", b""]
)
def test_blocks_that_a_guest_names_wrongly_are_not_written(tmp_path, extents):
    (disk := tmp_path / "disk").write_bytes(b"........")
    with pytest.raises(VmLost):
        blocks.fill(disk, extents, b"abcd")
    blocks.fill(disk, b"[[6, 2], [1, 2]]", b"wxyz")
    assert disk.read_bytes() == b".yz...wx"
