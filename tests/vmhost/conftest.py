"""Fixtures for real VMs.

PERDURE_TEST_DRIVER names the drivers to test, with commas between them. PERDURE_TEST_CACHE is the image
cache, and PERDURE_TEST_PATIENCE multiplies every time limit.
"""

import contextlib
import os
import secrets
import shutil

import pytest

from perdure.vmhost import HostConfig, LocalKeys, LocalLeases, Spec, Vm, VmHost
from tests.vmhost.sandbox import CACHE, PATIENCE, Sandbox
from tests.vmhost.seaweed import serve_s3


@pytest.fixture(scope="session", params=os.environ.get("PERDURE_TEST_DRIVER", "qemu").split(","))
def driver(request):
    return request.param


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """Holds one store, so that the template is copied into it once. Each test has a tenant of its own."""
    folder = tmp_path_factory.mktemp("vmhost")
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
async def s3(shared):
    async with serve_s3(shared / "seaweed", CACHE.parent) as settings:
        yield settings


@pytest.fixture
def tenant():
    return f"tenant-{secrets.token_hex(4)}"


@pytest.fixture
def leases():
    return LocalLeases()


@pytest.fixture
def configure(driver, shared, tmp_path):
    def configure(name="a", **settings):
        defaults = {"cache": CACHE, "store_url": str(shared / "store"), "folder": tmp_path / name}
        return HostConfig(name=name, driver=driver, patience=PATIENCE, **{**defaults, **settings})

    yield configure
    shutil.rmtree(tmp_path, ignore_errors=True)


@pytest.fixture
async def open_host(configure, shared, leases):
    """Hosts share a store, keys and leases, as those of one deployment do."""
    async with contextlib.AsyncExitStack() as hosts:

        async def open_host(name="a", egress=None, **settings):
            keys = LocalKeys(shared / "keys")
            host = VmHost(configure(name, **settings), leases=leases, keys=keys, egress=egress)
            return await hosts.enter_async_context(host)

        yield open_host


@pytest.fixture
async def host(open_host):
    return await open_host()


@pytest.fixture
def sandbox(host, tenant):
    return Sandbox(host, Vm(tenant, "run/main", Spec()))
