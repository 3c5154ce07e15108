"""The guest's end of egress: a proxy port on loopback whose connections travel as packets to the host.

It runs inside the guest, so it uses the standard library only. It enforces nothing: the host does.
Snapshots hold running copies of this code, so the host must go on understanding these packets.
"""

import itertools
import json
import os
import queue
import socket
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from perdure.vmhost.guest.tls import TlsSocket

HEADER = struct.Struct("!BI")  # kind, stream
HELLO = 1  # to the guest: a new tunnel. Earlier streams are dead. Carries the settings, as JSON.
# To the host: a client connected. It may carry JSON: `tls`, the host and port whose TLS the guest has ended,
# or `held`, the id of the held request that the client waits for.
OPEN = 2
DATA = 3
ACK = 4  # one DATA packet was passed on, so another may be sent.
END = 5  # the sender has no more DATA. From the host, it also ends the stream.
RESET = 6  # to the host: the client is gone.
HOLD = 7  # to the guest: keep the client waiting, through any new tunnel. Carries the request's id.

MAX_DATA = 32 * 1024
WINDOW = 8  # DATA packets that may await their ACK, for each stream and direction
MAX_STREAMS = 32
HELD_ID = r"^[0-9a-f]{32}-[0-9]{1,9}$"
# A request for a path under this one is a model call.
MODEL_PATH = "/.perdure/model"

PROXY_VARIABLES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
CA_VARIABLES = (
    "SSL_CERT_FILE",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
)


def packet(kind: int, stream: int, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, stream) + payload


class Forwarder:
    def __init__(
        self,
        send: Callable[[bytes], None],
        ca_path: str = "/run/egress-ca.pem",
        changed: Callable[[], None] = lambda: None,
    ) -> None:
        self.environment: dict[str, str] = {}
        self.model_address = ""
        # Whether a job runs, so that its requests may be held.
        self.holding = False
        self._send = send
        self._ca_path = ca_path
        self._changed = changed
        self._certificates: dict[str, str] = {}
        self._listener: socket.socket | None = None
        self._numbers = itertools.count(1)
        self._streams: dict[int, _Stream] = {}
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(MAX_STREAMS)

    def receive(self, data: bytes) -> None:
        """Take one packet from the host. Never blocks."""
        kind, number = HEADER.unpack_from(data)
        payload = data[HEADER.size :]
        if kind == HELLO:
            self._start_over(json.loads(payload))
        elif stream := self._streams.get(number):
            awaited = stream.held
            stream.receive(END if kind == HOLD and not self.holding else kind, payload)
            if awaited or stream.held:
                self._changed()

    def held(self) -> tuple[list[str], bool]:
        """Return the ids of the requests that wait, and whether a released one is yet to be answered."""
        streams = [each for each in self._all() if each.held]
        return sorted({s.held for s in streams if not s.released}), any(s.released for s in streams)

    def release(self, ids: list[str]) -> None:
        """Ask the host for the answers to these held requests, each on a new stream."""
        for stream in self._all():
            if stream.held in ids and not stream.released:
                with self._lock:
                    del self._streams[stream.number]
                    stream.number = next(self._numbers)
                    self._streams[stream.number] = stream
                stream.release()

    def stop_holding(self) -> None:
        self.holding = False
        for stream in self._all():
            if stream.held:
                stream.abandon()

    def _all(self) -> "list[_Stream]":
        with self._lock:
            return list(self._streams.values())

    def _start_over(self, settings: dict[str, Any]) -> None:
        for stream in self._all():
            if stream.held:
                stream.released = False
            else:
                stream.abandon()
        # A full disk must not take the agent down. The copy from the last wake is as good.
        with suppress(OSError):
            with open(self._ca_path + ".new", "w") as file:
                file.write(settings["ca"])
            os.replace(file.name, self._ca_path)
        if self._listener is None:
            self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
            threading.Thread(target=self._accept, args=(self._listener,), daemon=True).start()
        proxy = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self._certificates = settings.get("certificates", {})
        self.model_address = proxy + MODEL_PATH
        self.environment = {
            **dict.fromkeys(PROXY_VARIABLES, proxy),
            **dict.fromkeys(CA_VARIABLES, self._ca_path),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), settings["no_proxy"]),
        }

    def _accept(self, listener: socket.socket) -> None:
        while True:
            # Clients beyond the limit wait in the backlog.
            self._slots.acquire()
            client, _ = listener.accept()
            stream = _Stream(next(self._numbers), client, self._send)
            with self._lock:
                self._streams[stream.number] = stream
            threading.Thread(target=self._serve, args=(stream,), daemon=True).start()

    def _serve(self, stream: "_Stream") -> None:
        try:
            stream.run(self._certificates if self.holding else {})
        finally:
            with self._lock:
                del self._streams[stream.number]
            self._slots.release()


class _Stream:
    def __init__(self, number: int, client: socket.socket, send: Callable[[bytes], None]) -> None:
        self.number = number
        # The id of the request that the client waits for, and whether the host has been asked to answer it.
        self.held = ""
        self.released = False
        self._socket = client
        self._client: socket.socket | TlsSocket = client
        self._send = send
        self._inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._credit = threading.Semaphore(WINDOW)
        self._forwarding = True
        self._client_ended = False

    def receive(self, kind: int, payload: bytes) -> None:
        if kind == DATA:
            self.held = ""
            self._inbox.put(payload)
        elif kind == ACK:
            self._credit.release()
        elif kind == HOLD:
            self.held, self.released = payload.decode(), False
            self._stop_forwarding()
        elif kind == END and (self.released or not self.held):
            self._end()

    def release(self) -> None:
        self.released = True
        self._send(packet(OPEN, self.number, json.dumps({"held": self.held}).encode()))
        if self._client_ended:
            self._send(packet(END, self.number))

    def abandon(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._end()

    def run(self, certificates: dict[str, str]) -> None:
        opening = b""
        with suppress(OSError):
            if certificates and (authority := self._take_connect(certificates)):
                opening = json.dumps({"tls": authority}).encode()
        self._send(packet(OPEN, self.number, opening))
        upload = threading.Thread(target=self._upload, daemon=True)
        upload.start()
        self._download()
        # A client that is still sending gets time to read the reply, which closing would discard.
        upload.join(5)
        self.abandon()
        self._socket.close()
        # If a new tunnel abandoned this stream, it may have seen the OPEN.
        self._send(packet(RESET, self.number))

    def _take_connect(self, certificates: dict[str, str]) -> str | None:
        """If the client asks for a tunnel to one of these hosts, play that host, and return it."""
        head = b""
        while b"CONNECT ".startswith(head[:8]) and b"\r\n\r\n" not in head:
            more = self._socket.recv(len(head) + 1, socket.MSG_PEEK | socket.MSG_WAITALL)
            if len(more) == len(head) or len(head) > MAX_DATA:
                return None
            head = self._socket.recv(2 * MAX_DATA, socket.MSG_PEEK)
        authority = head.split(b" ")[1].decode("latin-1").lower() if head.startswith(b"CONNECT ") else ""
        if authority not in certificates:
            return None
        self._socket.recv(head.index(b"\r\n\r\n") + 4)
        self._socket.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
        self._client = TlsSocket(self._socket, certificates[authority])
        return authority

    def _stop_forwarding(self) -> None:
        self._forwarding = False
        self._credit.release()

    def _end(self) -> None:
        self.held = ""
        self._inbox.put(None)
        self._stop_forwarding()

    def _upload(self) -> None:
        last = END
        try:
            while data := self._client.recv(MAX_DATA):
                if self._forwarding:
                    self._credit.acquire()
                if self._forwarding:
                    self._send(packet(DATA, self.number, data))
        except OSError:
            last = RESET
        self._client_ended = True
        self._send(packet(END if self.held else last, self.number))

    def _download(self) -> None:
        while (data := self._inbox.get()) is not None:
            try:
                self._client.sendall(data)
            except OSError:
                self._send(packet(RESET, self.number))
            self._send(packet(ACK, self.number))
        with suppress(OSError):
            if isinstance(self._client, TlsSocket):
                self._client.end()
            self._socket.shutdown(socket.SHUT_WR)
