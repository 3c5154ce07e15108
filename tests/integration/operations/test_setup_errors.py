"""What an operator is told of a set-up that is wrong, and how Temporal Cloud's settings are used."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from perdure import Unavailable
from perdure.client.temporal import connect_temporal
from perdure.testing.harness import run_command
from perdure.vmhost.errors import StorageFailed
from perdure.vmhost.snapshots.objects import Objects
from perdure.workers.devstack.process import PERDURE


class NoBucket(BaseHTTPRequestHandler):
    """Answers as S3 does for a bucket that does not exist."""

    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b"<Error><Code>NoSuchBucket</Code><BucketName>vms</BucketName></Error>"
        self.send_response(404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_PUT = do_GET


def test_a_missing_bucket_is_named_with_its_setting():
    with ThreadingHTTPServer(("127.0.0.1", 0), NoBucket) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "region": "us-east-1"}
        objects = Objects("s3://vms/perdure", options | {"access_key_id": "a", "secret_access_key": "b"})
        for use in (lambda: objects.put("a", b""), lambda: objects.get("a"), lambda: objects.under("a")):
            with pytest.raises(StorageFailed, match=r"bucket 'vms' does not exist.*PERDURE_VM_STORE_URL"):
                use()
        server.shutdown()


async def test_doctor_with_an_empty_home_says_that_no_stack_is_set_up(newcomer):
    done = await run_command([*PERDURE, "doctor", "--json"], newcomer, 60)
    temporal = json.loads(done.stdout)[0]
    assert done.code == 1 and not temporal["ok"] and "No stack is set up" in temporal["detail"]


async def test_json_output_is_json_under_an_ascii_locale(harness, client):
    run = await client.start("p", "Zoë", labels={"who": "Zoë"})
    ascii = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert (await harness.cli("show", run.id, "--json", env=ascii)).json()["input"] == "Zoë"
    assert (await harness.cli("runs", "--json", env=ascii)).json()[0]["labels"] == {"who": "Zoë"}


async def test_an_api_key_is_sent_only_over_tls(harness, monkeypatch):
    first_bytes = []

    async def note(reader, writer):
        first_bytes.append(await reader.read(2))
        writer.close()

    monkeypatch.setenv("TEMPORAL_API_KEY", "a-key")
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "payments.a1b2c")
    async with await asyncio.start_server(note, "127.0.0.1", 0) as server:
        monkeypatch.setenv("TEMPORAL_ADDRESS", f"127.0.0.1:{server.sockets[0].getsockname()[1]}")
        with pytest.raises(Unavailable):
            await connect_temporal(harness.settings)
    tls_handshake = b"\x16\x03"
    assert set(filter(None, first_bytes)) == {tls_handshake}

    monkeypatch.setenv("TEMPORAL_ADDRESS", harness.stack.temporal.address)
    monkeypatch.setenv("TEMPORAL_TLS", "false")
    temporal = await connect_temporal(harness.settings)
    assert (temporal.api_key, temporal.namespace) == ("a-key", "payments.a1b2c")
