"""A git server on loopback, which stands in for a team's own. It is git's `http-backend` behind HTTP."""

import os
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from perdure.vmhost import programs

# The person's own settings, such as signed commits, have no bearing on an example.
_PLAIN = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def git(*arguments: str | Path, env: dict[str, str] | None = None, stdin: bytes = b"") -> bytes:
    command = [programs.find("git"), *arguments]
    variables = {"PATH": os.environ["PATH"]} | _PLAIN | (env or {})
    return subprocess.run(command, env=variables, input=stdin, capture_output=True, check=True).stdout


class GitServer(ThreadingHTTPServer):
    """Serves the bare repositories in `folder`. `pushes` has the body of each push that it has been sent."""

    def __init__(self, folder: Path, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.folder, self.host = folder, f"127.0.0.1:{self.server_port}"
        self.pushes: list[bytes] = []


@contextmanager
def serve(folder: Path, port: int = 0) -> Iterator[GitServer]:
    with GitServer(folder, port) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: GitServer

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if path.endswith("/git-receive-pack") and body != b"0000":
            self.server.pushes.append(body)
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            # Only a named user may push.
            "REMOTE_USER": "example",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        head, _, content = git("http-backend", env=variables, stdin=body).partition(b"\r\n\r\n")
        headers = message_from_bytes(head)
        self.send_response(int(headers.get("Status", "200")[:3]))
        self.send_header("Content-Type", headers.get("Content-Type", "text/plain"))
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, format: str, *arguments: object) -> None:
        pass
