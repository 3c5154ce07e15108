"""Egress from real VMs, to servers that these tests run on loopback."""

import asyncio
import hashlib
import io
import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from perdure.vmhost import HostConfig, LocalKeys, Spec, Vm, VmHost, WriteFile
from perdure.vmhost.egress import Egress
from tests.vmhost.outside import PUBLIC_CA, TOKEN, MemoryLog, Site, secrets
from tests.vmhost.sandbox import PATIENCE, Sandbox, is_running, shell, soon

WHEEL = "greeting-1.0-py3-none-any.whl"

# Loads the CA once, on the first host, and makes a request whenever it is asked to.
LONG_LIVED_CLIENT = """
import ssl, sys, urllib.request
trust = ssl.create_default_context()
while True:
    open("/tmp/ask").read()
    with open("/tmp/answer", "wb") as answer:
        answer.write(urllib.request.urlopen(sys.argv[1], context=trust).read())
"""
ASK_CLIENT = "echo >/tmp/ask; cat /tmp/answer"


@pytest.fixture(autouse=True)
def trust_the_test_servers(tmp_path, monkeypatch):
    (tmp_path / "public.pem").write_text(PUBLIC_CA.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "public.pem"))


def package_index():
    files = {
        "greeting.py": "TEXT = 'installed through the proxy'",
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "greeting-1.0.dist-info/RECORD": "",
    }
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    listing = f'<!DOCTYPE html><a href="/{WHEEL}">{WHEEL}</a>'.encode()
    return Site({"/simple/greeting/": listing, f"/{WHEEL}": wheel.getvalue()}, tls=True)


async def first_host(config, keys, tenant, index_host):
    """The VM worker that the test kills. It is this file, run as a program."""
    egress = Egress(MemoryLog(), secrets)
    config = HostConfig.model_validate_json(config)
    async with VmHost(config, keys=LocalKeys(Path(keys)), egress=egress) as host:
        sandbox = Sandbox(host, Vm(tenant, "run/main", Spec(allow=(index_host,))))
        url = f"https://{index_host}"
        await sandbox.sh(f"pip install --disable-pip-version-check --index-url {url}/simple greeting")
        start = f"mkfifo /tmp/ask /tmp/answer; python3 -c '{LONG_LIVED_CLIENT}' {url} &"
        assert await sandbox.sh(f"{start}\n{ASK_CLIENT}") == "hello"
        print(json.dumps([sandbox.base, host.pid(sandbox.vm)]), flush=True)
        await asyncio.Event().wait()


async def test_a_pip_install_survives_the_loss_of_its_host(configure, open_host, shared, tenant):
    with package_index() as index:
        config = configure("first")
        worker = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", __name__, config.model_dump_json(), shared / "keys", tenant, index.host),
            cwd=Path(__file__).parents[2],
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            base, vmm = json.loads(await asyncio.wait_for(worker.stdout.readline(), 600 * PATIENCE))
        finally:
            if worker.returncode is None:
                worker.kill()
            await worker.wait()
        await soon(lambda: not is_running(vmm))
        shutil.rmtree(config.folder)
        assert [seen.path for seen in index.seen] == ["/simple/greeting/", f"/{WHEEL}", "/"]

        log = MemoryLog()
        second = await open_host("second", egress=Egress(log, secrets))
        sandbox = Sandbox(second, Vm(tenant, "run/main", Spec(allow=(index.host,))), base)
        assert await sandbox.wake() == "cold"
        output = await sandbox.sh(f"python3 -c 'import greeting; print(greeting.TEXT)'; {ASK_CLIENT}")
        assert output == "installed through the proxy\nhello"
        assert log.summary() == [("record", "GET", f"{index.url}/", 200)]


async def test_a_guest_reaches_no_unlisted_server_other_vm_or_host_file(open_host, tenant, tmp_path):
    host = await open_host(egress=Egress(MemoryLog(), secrets))
    (tmp_path / "private").write_text("host only")
    with Site() as listed, Site() as neighbours_only:
        guest = Sandbox(host, Vm(tenant, "guest", Spec(allow=(listed.host,))))
        neighbour = Sandbox(host, Vm(tenant, "neighbour", Spec(allow=(neighbours_only.host,))))
        # The same port number as a server of ours, so that no request can stray to a stranger's.
        own_url = f"http://{neighbours_only.host}/page"
        serve = f"echo neighbour >page; busybox httpd -p {neighbours_only.port}"
        assert await neighbour.sh(f"{serve}; curl -s --noproxy '*' {own_url}") == "neighbour"

        async def attempt(command):
            return (await guest.perform(shell(command))).output.decode()

        assert await attempt(f"curl -sS {listed.url}; ls /sys/class/net") == "hellolo\n"
        assert "not in this sandbox's allow list" in await attempt(f"curl -sS {own_url}")
        assert "Failed to connect" in await attempt(f"curl -sS --noproxy '*' {own_url}")
        ask_for_file = f"curl -sS --request-target file://{tmp_path}/private {listed.url}"
        output = await attempt(f"cat {tmp_path}/private; {ask_for_file}")
        assert "No such file" in output
        assert "must name a whole http or https URL" in output
        assert (len(listed.seen), neighbours_only.connections) == (1, 0)


async def test_an_effect_carries_its_commands_key_and_a_credential_kept_out_of_the_vm(open_host, tenant):
    log = MemoryLog()
    host = await open_host(egress=Egress(log, secrets))
    order = os.urandom(400_000)
    with Site(
        {"/pay": lambda reply: reply.answer(reply.headers["Authorization"].encode())}, tls=True
    ) as bank:
        allow = {"host": bank.host, "methods": ["POST"], "secret": "TOKEN"}
        sandbox = Sandbox(host, Vm(tenant, "run/main", Spec(allow=(allow,))))
        await sandbox.perform(WriteFile("order", order))
        pay = shell(f"curl -sS --data-binary @order {bank.url}/pay")
        result = await host.run(sandbox.vm, sandbox.base, "the key", pay)
        await host.park(sandbox.vm, sandbox.base, "the key")
    assert result.output == b"Bearer " + b"*" * len(TOKEN)
    assert (bank.seen[0].headers["Authorization"], bank.seen[0].body) == (f"Bearer {TOKEN}", order)
    assert [(kind, request.command) for kind, request, _ in log.entries] == [
        ("intent", "the key"),
        ("completion", "the key"),
    ]
    (ram,) = host.config.folder.glob("vms/*/ram")
    memory = ram.read_bytes()
    assert bank.host.encode() in memory
    assert TOKEN.encode() not in memory


async def test_a_download_goes_on_across_checkpoints(open_host, tenant):
    content = os.urandom(6 * 2**20)
    host = await open_host(egress=Egress(MemoryLog(), secrets))
    with Site({"/big": content}) as site:
        sandbox = Sandbox(host, Vm(tenant, "run/main", Spec(allow=(site.host,))))
        # Each command takes a little from the pipe, so that every checkpoint meets packets under way.
        await sandbox.sh(f"mkfifo pipe; curl -sS {site.url}/big 1<>pipe & head -c 1 pipe >first")
        for _ in range(3):
            await sandbox.sh("head -c 300000 pipe >>first")
        digest = await sandbox.sh("(cat first; cat pipe) | sha256sum")
    assert digest.split()[0] == hashlib.sha256(content).hexdigest()


if __name__ == "__main__":
    asyncio.run(first_host(*sys.argv[1:]))
