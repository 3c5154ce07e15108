"""Serves a person who looks into the guest: shells, connections to its ports, and copies of its files.

Each is a *stream* with a name that the caller chooses. Every request has a thread of its own and may block,
and nothing is sent unasked, so a slow reader only slows its own stream.
"""

import contextlib
import json
import socket
import threading
from collections.abc import Callable, Iterator

from perdure.vmhost.guest import trees
from perdure.vmhost.guest.frames import Header
from perdure.vmhost.guest.shells import Shell

PIECE_BYTES = 256 * 1024
_LISTENING = "0A"

Reply = tuple[Header, bytes]


class Looking:
    def __init__(self, reply: Callable[[Header, bytes], None]) -> None:
        self._reply = reply
        self._shells: dict[str, Shell] = {}
        self._sockets: dict[str, socket.socket] = {}
        self._trees: dict[str, Iterator[bytes]] = {}

    def receive(self, request: Header, body: bytes) -> None:
        """Take one request from the host. Never blocks."""
        try:
            threading.Thread(target=self._answer, args=(request, body), daemon=True).start()
        except RuntimeError as error:
            self._reply({"id": request["id"], "error": str(error)}, b"")

    def _answer(self, request: Header, body: bytes) -> None:
        header: Header = {}
        try:
            body = getattr(self, f"_on_{request['do']}")(request, body) or b""
        except Exception as error:
            header, body = {"error": (getattr(error, "strerror", None) or repr(error))[:1000]}, b""
        self._reply({**header, "id": request["id"]}, body)

    def _on_hello(self, request: Header, body: bytes) -> None:
        """An agent from before this module answers with an error."""

    def _on_shell(self, request: Header, command: bytes) -> None:
        self._shells[request["stream"]] = Shell(request["stream"], command, request["size"], request["term"])

    def _on_resize(self, request: Header, body: bytes) -> None:
        self._shells[request["stream"]].resize(*request["size"])

    def _on_wait(self, request: Header, body: bytes) -> bytes:
        return self._shells[request["stream"]].wait()

    def _on_ports(self, request: Header, body: bytes) -> bytes:
        ports = set()
        for table in ("/proc/net/tcp", "/proc/net/tcp6"):
            with contextlib.suppress(FileNotFoundError), open(table) as rows:
                sockets = [row.split() for row in rows]
                ports |= {int(each[1].rpartition(":")[2], 16) for each in sockets if each[3] == _LISTENING}
        return json.dumps(sorted(ports)).encode()

    def _on_connect(self, request: Header, body: bytes) -> None:
        try:
            connection = _connect(socket.AF_INET, "127.0.0.1", request["port"])
        except ConnectionRefusedError:
            connection = _connect(socket.AF_INET6, "::1", request["port"])
        self._sockets[request["stream"]] = connection

    def _on_tree(self, request: Header, body: bytes) -> None:
        self._trees[request["stream"]] = trees.records(**json.loads(body))

    def _on_read(self, request: Header, body: bytes) -> bytes:
        """Return a stream's next bytes, or none at its end."""
        name = request["stream"]
        if name in self._shells:
            return self._shells[name].read(request.get("errors", False))
        if name in self._sockets:
            return self._sockets[name].recv(PIECE_BYTES)
        piece = bytearray()
        while len(piece) < PIECE_BYTES and (record := next(self._trees[name], None)):
            piece += record
        return bytes(piece)

    def _on_write(self, request: Header, data: bytes) -> None:
        """Send bytes to a stream. No bytes end its input."""
        name = request["stream"]
        if name in self._shells:
            self._shells[name].write(data)
        elif data:
            self._sockets[name].sendall(data)
        else:
            self._sockets[name].shutdown(socket.SHUT_WR)

    def _on_close(self, request: Header, body: bytes) -> None:
        name = request["stream"]
        if shell := self._shells.pop(name, None):
            shell.close()
        if connection := self._sockets.pop(name, None):
            with connection, contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


def _connect(family: int, address: str, port: int) -> socket.socket:
    connection = socket.socket(family)
    try:
        connection.connect((address, port))
    except OSError:
        connection.close()
        raise
    return connection
