"""Ends a client's TLS inside the guest, so that the session is in the snapshot and outlasts the VM's host."""

import socket
import ssl
import threading
from contextlib import suppress

_CERTIFICATE = "/run/egress-host.pem"
_loading = threading.Lock()


class TlsSocket:
    """The server's end of a TLS connection. Unlike an `SSLSocket`, one thread may read while one writes."""

    def __init__(self, client: socket.socket, pem: str) -> None:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        with _loading:
            with open(_CERTIFICATE, "w") as file:
                file.write(pem)
            context.load_cert_chain(_CERTIFICATE)
        self._client = client
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._lock = threading.Lock()

    def recv(self, most: int) -> bytes:
        received = b""
        while True:
            with self._lock:
                self._incoming.write(received)
                try:
                    return self._tls.read(most)
                except ssl.SSLWantReadError:
                    pass
                finally:
                    self._flush()
            if not (received := self._client.recv(most)):
                return b""

    def sendall(self, data: bytes) -> None:
        with self._lock:
            self._tls.write(data)
            self._flush()

    def end(self) -> None:
        """Tell the client that nothing follows. Without that, some take the reply to be cut off."""
        with self._lock:
            with suppress(ssl.SSLError):
                self._tls.unwrap()
            self._flush()

    def _flush(self) -> None:
        if self._outgoing.pending:
            self._client.sendall(self._outgoing.read())
