"""Stands in for `jailer` and `firecracker` where they are missing. It boots nothing.

It writes down its arguments and every request in `calls.jsonl` beside itself, echoes on vsock, and fails
the request whose path is in the file `fail`. With a file `last-words`, it prints that and exits.
`fail-once` is like `fail`, but is then deleted. `fault` holds the error, and `format` the snapshot format.
At SIGUSR1 it exits as Firecracker does at SIGSEGV.
"""

import json
import os
import signal
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

HERE = Path(sys.argv[0]).parent


def note(**call):
    with (HERE / "calls.jsonl").open("a") as calls:
        print(json.dumps(call), file=calls)


def setting(name, default=None):
    return (HERE / name).read_text() if (HERE / name).exists() else default


def option(name):
    return sys.argv[sys.argv.index(name) + 1]


class Server(ThreadingUnixStreamServer):
    def handle_error(self, *_):
        """A client that has gone is no error, and must leave nothing on the console."""
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*_)


class Vsock(StreamRequestHandler):
    attempts = 0

    def handle(self):
        greeting = self.rfile.readline()
        Vsock.attempts += 1
        # The first attempt comes before the guest's agent listens.
        if Vsock.attempts > 1:
            self.wfile.write(b"OK 1073741824\n" + greeting)


class Api(BaseHTTPRequestHandler):
    def do_PUT(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        note(method=self.command, path=self.path, body=body, files=os.listdir())
        while (HERE / "hold").exists() and self.path == "/vm":
            time.sleep(0.01)
        failing = self.path in (setting("fail"), setting("fail-once"))
        if failing:
            (HERE / "fail-once").unlink(missing_ok=True)
        else:
            self.act(body)
        fault = json.dumps({"fault_message": setting("fault", "No space left on device")})
        self.send_response(400 if failing else 204)
        self.end_headers()
        self.wfile.write(fault.encode() if failing else b"")

    do_PATCH = do_PUT

    def act(self, body):
        if self.path == "/snapshot/create":
            Path(body["snapshot_path"]).write_text("saved state")
            if body["snapshot_type"] == "Diff":
                with Path(body["mem_file_path"]).open("a") as ram:
                    ram.write(" and a diff")
            else:
                Path(body["mem_file_path"]).write_text("saved ram")
        if self.path == "/boot-source" and "perdure_probe" in body["boot_args"]:
            print("perdure-probe-passed", flush=True)
        if self.path in ("/vsock", "/snapshot/load"):
            server = Server(body.get("uds_path", "vsock.sock"), Vsock)
            threading.Thread(target=server.serve_forever).start()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if "--snapshot-version" in sys.argv:
        print(f"v{setting('format', '10.0.0')}")
    elif "--version" in sys.argv:
        print(f"Firecracker v{(HERE / 'release').read_text()}")
    elif (HERE / "last-words").exists():
        sys.exit((HERE / "last-words").read_text())
    else:
        signal.signal(signal.SIGUSR1, lambda *_: os._exit(150))
        note(argv=sys.argv[1:])
        os.chdir(Path(option("--chroot-base-dir"), "firecracker", option("--id"), "root"))
        Server(option("--api-sock"), Api).serve_forever()
