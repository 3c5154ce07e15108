"""The guest agent. It is process 1, which neither a command nor the out-of-memory killer can end."""

import contextlib
import fcntl
import gc
import json
import os
import queue
import signal
import socket
import struct
import threading
import time
import traceback
from collections.abc import Iterator

from perdure.vmhost.guest import files, frames
from perdure.vmhost.guest.commands import WORKSPACE, Commands, Running
from perdure.vmhost.guest.forwarder import Forwarder
from perdure.vmhost.guest.frames import Header
from perdure.vmhost.guest.jobs import Job
from perdure.vmhost.guest.looking import Looking
from perdure.vmhost.guest.workspace import WorkspaceHash

_PORTS = "/sys/class/virtio-ports"
_VSOCK_PORT = 52
_RNDADDENTROPY = 0x40085203
_RNDRESEEDCRNG = 0x5207

Reply = tuple[Header, bytes]


class Agent:
    def __init__(self) -> None:
        self._link = -1
        self._sending = threading.Lock()
        self._awake = threading.Event()
        self._awake.set()
        self._requests: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self._commands = Commands()
        self._workspace = WorkspaceHash(WORKSPACE)
        # Set when a job ends, or one of its requests is held or answered.
        self._changed = threading.Event()
        self._forwarder = Forwarder(self._send_packet, changed=self._changed.set)
        self._job: Job | None = None
        self._last: tuple[str, Reply] | None = None
        self._looking = Looking(self._reply)

    def serve(self) -> None:
        threading.Thread(target=self._work, daemon=True).start()
        for link in _links():
            with self._sending:
                self._link = link
            threading.Thread(target=self._read, args=(link,), daemon=True).start()

    def _read(self, link: int) -> None:
        decoder = frames.Decoder(8 * 2**20)
        with contextlib.suppress(OSError):
            while data := os.read(link, 65536):
                for header, body in decoder.feed(data):
                    if header["op"] == "egress":
                        self._forwarder.receive(body)
                    elif header["op"] == "look":
                        self._looking.receive(header, body)
                    elif header["op"] == "interrupt":
                        self._commands.interrupt()
                    else:
                        self._requests.put((header, body))

    def _work(self) -> None:
        """One request at a time: a repeated command waits for the first, and then finds its result."""
        while True:
            request, body = self._requests.get()
            try:
                header, body = getattr(self, f"_on_{request['op']}")(request, body)
            except (OSError, ValueError) as error:
                header, body = {"error": getattr(error, "strerror", None) or str(error)}, b""
            except Exception as error:
                traceback.print_exc()
                header, body = {"error": repr(error)}, b""
            self._reply({**header, "id": request["id"]}, body)

    def _reply(self, header: Header, body: bytes) -> None:
        with self._sending:
            self._write(frames.encode(header, body))

    def _on_run(self, request: Header, body: bytes) -> Reply:
        if self._last is None or self._last[0] != request["key"]:
            self._last = request["key"], self._commands.wait(self._start(request, body))
        return self._last[1]

    def _start(self, request: Header, body: bytes, holding: bool = False) -> Running:
        """Start a command. A job that the host has given up on is killed first."""
        if self._job:
            self._job.kill()
            self._job = None
            self._forwarder.stop_holding()
        self._forwarder.holding = holding
        environment, _, command = body.partition(b"\n")
        to_model = dict.fromkeys(request.get("model_variables", ()), self._forwarder.model_address)
        env = {**self._forwarder.environment, **to_model, **json.loads(environment)}
        return self._commands.start(command, env, request["timeout"], request["limit"])

    def _on_start_job(self, request: Header, body: bytes) -> Reply:
        if self._job is None or self._job.key != request["key"]:
            running = self._start(request, body, holding=True)
            self._job = Job(request["key"], self._commands, running, self._changed)
        return {}, b""

    def _on_watch_job(self, request: Header, body: bytes) -> Reply:
        """Let the job go on for a moment, and return its result or its latest output."""
        job = self._job
        if job is None or job.key != request["key"]:
            raise ValueError("the VM has no such command")
        job.running.freeze(False)
        self._forwarder.release(request["release"])
        if not job.reported:
            self._changed.wait(request["wait"])
            self._changed.clear()
        held, answering = self._forwarder.held()
        if job.result and (job.result[0]["timed_out"] or not (held or answering)):
            job.reported = True
            self._forwarder.stop_holding()
            return job.result
        printed, recent = job.running.output.since(request["offset"])
        return {"running": True, "held": held, "answering": answering, "printed": printed}, recent

    def _on_read(self, request: Header, body: bytes) -> Reply:
        return {}, files.read(request["path"], request["offset"], request["length"])

    def _on_write(self, request: Header, body: bytes) -> Reply:
        files.write(request["path"], request["offset"], body)
        return {}, b""

    def _on_allocate(self, request: Header, body: bytes) -> Reply:
        return {}, json.dumps(files.allocate(request["path"], request["size"])).encode()

    def _on_settle(self, request: Header, body: bytes) -> Reply:
        """Stop every process and fall silent, so that the hash is true of the snapshot that follows."""
        self._on_freeze(request, body)
        return {"workspace": self._workspace.compute()}, self._workspace.changes

    def _on_freeze(self, request: Header, body: bytes) -> Reply:
        """Stop every process and fall silent. A job stays frozen until it is watched again."""
        if self._job and not self._job.reported:
            self._job.running.freeze(True)
        self._commands.freeze()
        self._awake.clear()
        return {}, b""

    def _on_resume(self, request: Header, seed: bytes) -> Reply:
        """Processes go on only once the clock is right and clones have ceased to share random state."""
        self._on_clock(request, b"")
        with open("/dev/urandom", "wb", buffering=0) as pool:
            fcntl.ioctl(pool, _RNDADDENTROPY, struct.pack("ii", 8 * len(seed), len(seed)) + seed)
            fcntl.ioctl(pool, _RNDRESEEDCRNG)
        return self._on_thaw(request, b"")

    def _on_thaw(self, request: Header, body: bytes) -> Reply:
        self._commands.thaw()
        self._awake.set()
        return {}, b""

    def _on_clock(self, request: Header, body: bytes) -> Reply:
        # A job's timeouts must not count the time for which it was parked, so its clock stays behind.
        if not (self._job and self._job.would_notice(request["time"])):
            time.clock_settime_ns(time.CLOCK_REALTIME, request["time"])
        return {}, b""

    def _send_packet(self, packet: bytes) -> None:
        frame = frames.encode({"op": "egress"}, packet)
        while self._awake.wait():
            with self._sending:
                if self._awake.is_set():
                    self._write(frame)
                    return

    def _write(self, frame: bytes) -> None:
        rest = memoryview(frame)
        with contextlib.suppress(OSError):
            while rest:
                rest = rest[os.write(self._link, rest) :]


def _links() -> Iterator[int]:
    """Yield each connection to the host: the serial port once, or else vsock anew after every snapshot."""
    if any(name.startswith("virtio") for name in os.listdir("/sys/bus/virtio/drivers/virtio_console")):
        while not (ports := os.listdir(_PORTS)) or not os.path.exists(f"/dev/{ports[0]}"):
            time.sleep(0.01)
        yield os.open(f"/dev/{ports[0]}", os.O_RDWR)
        threading.Event().wait()
    listener = socket.socket(socket.AF_VSOCK, socket.SOCK_STREAM)
    listener.bind((socket.VMADDR_CID_ANY, _VSOCK_PORT))
    listener.listen()
    previous = None
    while True:
        connection, _ = listener.accept()
        if previous:
            with contextlib.suppress(OSError):
                previous.shutdown(socket.SHUT_RDWR)
        yield connection.fileno()
        previous = connection


def main() -> None:
    # The kernel spares process 1 only the signals that it has no handler for.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    agent = Agent()
    # A collection would touch every page of the heap, and each touched page goes into the next snapshot.
    gc.freeze()
    agent.serve()
