"""Stands in for `jailer` and `firecracker` where they are missing. It boots nothing.

It writes down its arguments and every request in `calls.jsonl` beside itself, echoes on vsock, and fails
the request whose path is in the file `fail`. With a file `last-words`, it prints that and exits.
"""

import json
import os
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


def option(name):
    return sys.argv[sys.argv.index(name) + 1]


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
        failing = (HERE / "fail").exists() and (HERE / "fail").read_text() == self.path
        if not failing:
            self.act(body)
        fault = b'{"fault_message": "No space left on device"}' if failing else b""
        self.send_response(400 if failing else 204)
        self.end_headers()
        self.wfile.write(fault)

    do_PATCH = do_PUT

    def act(self, body):
        if self.path == "/snapshot/create":
            Path(body["snapshot_path"]).write_text("saved state")
            Path(body["mem_file_path"]).write_text("saved ram")
        if self.path in ("/vsock", "/snapshot/load"):
            server = ThreadingUnixStreamServer(body.get("uds_path", "vsock.sock"), Vsock)
            threading.Thread(target=server.serve_forever).start()

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if "--snapshot-version" in sys.argv:
        print("v10.0.0")
    elif "--version" in sys.argv:
        print(f"Firecracker v{(HERE / 'release').read_text()}")
    elif (HERE / "last-words").exists():
        sys.exit((HERE / "last-words").read_text())
    else:
        note(argv=sys.argv[1:])
        os.chdir(Path(option("--chroot-base-dir"), "firecracker", option("--id"), "root"))
        ThreadingUnixStreamServer(option("--api-sock"), Api).serve_forever()
