"""A real S3 server on loopback."""

import contextlib
import json
import urllib.request

from perdure.errors import PerdureError
from perdure.vmhost.snapshots.objects import Objects
from perdure.vmhost.threads import in_thread
from perdure.workers.devstack.claims import free_port
from perdure.workers.devstack.process import Process
from perdure.workers.devstack.programs import find_program
from tests.vmhost.sandbox import soon


@contextlib.asynccontextmanager
async def serve_s3(folder, cache):
    """Yields the `store_url` and `store_options` of an empty bucket."""
    folder.mkdir()
    credentials = {"accessKey": "tester", "secretKey": "tester-secret"}
    identity = {"name": "tester", "credentials": [credentials], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    command = [
        await find_program("weed", "seaweedfs", cache),
        *("server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"),
        *(f"-s3.config={folder}/s3.json", "-master.volumeSizeLimitMB=256", "-volume.max=32"),
        *(f"-filer.localSocket={folder}/filer.sock", f"-s3.localSocket={folder}/s3.sock"),
        *("-s3.port.iceberg=0", "-master.telemetry=false"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    server = Process("seaweedfs", command, log=folder / "log")
    url = "s3://snapshots/perdure"
    options = {
        "endpoint": f"http://127.0.0.1:{ports['s3.port']}",
        "region": "us-east-1",
        "access_key_id": credentials["accessKey"],
        "secret_access_key": credentials["secretKey"],
    }

    def accepts_writes():
        bucket = f"http://127.0.0.1:{ports['filer.port']}/buckets/snapshots/"
        with contextlib.suppress(OSError):
            urllib.request.urlopen(urllib.request.Request(bucket, method="POST"), timeout=10).close()
        try:
            Objects(url, options).put("ready", b"yes")
        except (PerdureError, FileNotFoundError) as error:
            raise AssertionError(f"{error}\n{server.output()[-2000:]}") from error
        return True

    await server.start()
    try:
        await soon(lambda: in_thread(accepts_writes))
        yield {"store_url": url, "store_options": options}
    finally:
        server.kill()
