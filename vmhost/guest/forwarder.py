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

HEADER = struct.Struct("!BI")  # kind, stream
HELLO = 1  # to the guest: a new tunnel. Earlier streams are dead. Carries the settings, as JSON.
OPEN = 2  # to the host: a client connected.
DATA = 3
ACK = 4  # one DATA packet was passed on, so another may be sent.
END = 5  # the sender has no more DATA. From the host, it also ends the stream.
RESET = 6  # to the host: the client is gone.

MAX_DATA = 32 * 1024
WINDOW = 8  # DATA packets that may await their ACK, for each stream and direction
MAX_STREAMS = 32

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
    def __init__(self, send: Callable[[bytes], None], ca_path: str = "/run/egress-ca.pem") -> None:
        self.environment: dict[str, str] = {}
        self._send = send
        self._ca_path = ca_path
        self._listener: socket.socket | None = None
        self._streams: dict[int, _Stream] = {}
        self._slots = threading.Semaphore(MAX_STREAMS)

    def receive(self, data: bytes) -> None:
        """Take one packet from the host. Never blocks."""
        kind, number = HEADER.unpack_from(data)
        payload = data[HEADER.size :]
        if kind == HELLO:
            self._start_over(json.loads(payload))
        elif stream := self._streams.get(number):
            stream.receive(kind, payload)

    def _start_over(self, settings: dict[str, str]) -> None:
        for stream in list(self._streams.values()):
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
        self.environment = {
            **dict.fromkeys(PROXY_VARIABLES, proxy),
            **dict.fromkeys(CA_VARIABLES, self._ca_path),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), settings["no_proxy"]),
        }

    def _accept(self, listener: socket.socket) -> None:
        for number in itertools.count(1):
            # Clients beyond the limit wait in the backlog.
            self._slots.acquire()
            client, _ = listener.accept()
            self._streams[number] = _Stream(number, client, self._send)
            threading.Thread(target=self._serve, args=(number,), daemon=True).start()

    def _serve(self, number: int) -> None:
        try:
            self._streams[number].run()
        finally:
            del self._streams[number]
            self._slots.release()


class _Stream:
    def __init__(self, number: int, client: socket.socket, send: Callable[[bytes], None]) -> None:
        self._number = number
        self._client = client
        self._send = send
        self._inbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._credit = threading.Semaphore(WINDOW)
        self._ended = False

    def receive(self, kind: int, payload: bytes) -> None:
        if kind == DATA:
            self._inbox.put(payload)
        elif kind == ACK:
            self._credit.release()
        elif kind == END:
            self._end()

    def abandon(self) -> None:
        with suppress(OSError):
            self._client.shutdown(socket.SHUT_RDWR)
        self._end()

    def run(self) -> None:
        self._send(packet(OPEN, self._number))
        upload = threading.Thread(target=self._upload, daemon=True)
        upload.start()
        self._download()
        # A client that is still sending gets time to read the reply, which closing would discard.
        upload.join(5)
        self.abandon()
        self._client.close()
        # If a new tunnel abandoned this stream, it may have seen the OPEN.
        self._send(packet(RESET, self._number))

    def _end(self) -> None:
        self._ended = True
        self._inbox.put(None)
        self._credit.release()

    def _upload(self) -> None:
        try:
            while data := self._client.recv(MAX_DATA):
                if not self._ended:
                    self._credit.acquire()
                if not self._ended:
                    self._send(packet(DATA, self._number, data))
            self._send(packet(END, self._number))
        except OSError:
            self._send(packet(RESET, self._number))

    def _download(self) -> None:
        while (data := self._inbox.get()) is not None:
            try:
                self._client.sendall(data)
            except OSError:
                self._send(packet(RESET, self._number))
            self._send(packet(ACK, self._number))
        with suppress(OSError):
            self._client.shutdown(socket.SHUT_WR)
