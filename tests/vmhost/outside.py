"""The world outside a guest, for the egress tests: web servers on loopback, and a log in memory."""

import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from perdure.errors import NotFound
from perdure.vmhost.egress.authority import Authority

# Stands in for a public CA. The VM host trusts it through SSL_CERT_FILE; guests never do.
PUBLIC_CA = Authority(b"the outside world")
TOKEN = "s3cret-0123456789"


@dataclass
class Seen:
    method: str
    path: str
    headers: Message
    body: bytes


class Site:
    """Serves `pages`: each is bytes, or a function that answers through the handler itself."""

    def __init__(self, pages=None, tls=False):
        self.pages = pages or {}
        self.seen = []
        self.connections = 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.site = self
        self._server.handle_error = lambda *_: None
        self._server.socket.listen(128)
        if tls:
            context = PUBLIC_CA.context_for("127.0.0.1")
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        super().setup()
        self.server.site.connections += 1

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.site.seen.append(Seen(self.command, self.path, self.headers, self.body))
        page = self.server.site.pages.get(self.path, b"hello")
        if callable(page):
            page(self)
        else:
            self.answer(page)

    do_HEAD = do_POST = do_DELETE = do_GET

    def answer(self, body, status=200, headers=None):
        self.send_response(status)
        for name, value in {
            "Content-Type": "text/html",
            "Content-Length": len(body),
            **(headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class MemoryLog:
    def __init__(self):
        self.entries = []
        self.failure = None

    async def restored(self, vm, snapshot):
        pass

    async def record(self, request, outcome):
        self._add("record", request, outcome)

    async def intend(self, request):
        self._add("intent", request, None)

    async def complete(self, request, outcome):
        self._add("completion", request, outcome)

    def summary(self):
        return [(kind, r.method, r.url, outcome and outcome.status) for kind, r, outcome in self.entries]

    def _add(self, kind, request, outcome):
        if self.failure:
            raise self.failure
        self.entries.append((kind, request, outcome))


async def secrets(vm, name):
    if name != "TOKEN":
        raise NotFound(f"No secret is named {name}.")
    return TOKEN + "\n"
