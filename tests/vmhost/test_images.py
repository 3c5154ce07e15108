"""Images and templates: what they hold, how they are cached and shared, and how a bad one fails."""

import asyncio
import time

import pytest
from pydantic import ValidationError

from perdure.errors import SetupError
from perdure.vmhost import Spec, Vm, check, programs
from perdure.vmhost.bare import restore_seconds
from perdure.vmhost.drivers import choice
from tests.processes import vmms
from tests.vmhost.sandbox import ASK_WITNESS, CACHE, WITNESS, Sandbox


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """It is the same machine, so the trial boots would only repeat."""
    saved_probe_result = choice.saved_probe_result
    monkeypatch.setattr(choice, "saved_probe_result", lambda driver, cache: saved_probe_result(driver, CACHE))
    return tmp_path / "cache"


async def test_debian_and_python_packages_are_installed(host, tenant):
    sandbox = Sandbox(host, Vm(tenant, "vm", Spec(packages=("jq", "gawk"), pip=("tabulate==0.9.0",))))
    assert await sandbox.sh("""echo '{"a": 1}' | jq .a; echo x y | tabulate -f plain""") == "1\nx  y"
    assert await sandbox.sh("readlink -f /usr/bin/nawk") == "/usr/bin/gawk", "its install script ran"


async def test_a_host_with_an_empty_cache_wakes_a_vm_from_s3(open_host, s3, tenant, empty_cache):
    sandbox = Sandbox(await open_host("a", **s3), Vm(tenant, "vm"))
    witness = await sandbox.sh(WITNESS)
    await sandbox.park()

    sandbox.host = await open_host("b", cache=empty_cache, **s3)
    assert await sandbox.wake() == "cold"
    assert await sandbox.sh(ASK_WITNESS) == f"{witness} 1 100"
    stages = []
    await sandbox.host.prepare(Spec(), stages.append)
    assert stages == [], "the template in the store spares a build"


async def test_two_hosts_build_a_template_once(open_host, empty_cache):
    await (await open_host("first")).prepare(Spec())
    hosts = [await open_host(name, cache=empty_cache) for name in "ab"]
    stages = []
    await asyncio.gather(*(host.prepare(Spec(disk_mib=16), stages.append) for host in hosts))
    assert [(step.stage, step.done < step.total) for step in stages] == [
        ("Booting the template", True),
        ("Warming it up", True),
        ("Storing the template", True),
        ("Ready", False),
    ]
    # The host that did not build it restores the same template, of the size that was asked for.
    templates = [await host.templates.prepare(Spec(disk_mib=16)) for host in hosts]
    assert templates[0] == templates[1]


async def test_a_bare_restore_times_the_command_too_and_leaves_nothing_behind(host):
    before, started = vmms(host.config.folder), time.perf_counter()
    seconds = await restore_seconds(host, Spec(), "sleep 2")
    assert 2 <= seconds <= time.perf_counter() - started
    assert (vmms(host.config.folder), list((host.config.folder / "vms").iterdir())) == (before, [])


async def test_a_failing_warm_up_is_shown(host):
    with pytest.raises(SetupError, match="warm-up command failed with exit code 7:\nno luck"):
        await host.prepare(Spec(warmup="echo no luck; exit 7"))


async def test_an_unknown_debian_package_is_named(host):
    with pytest.raises(SetupError, match="Unable to locate package perdure-no-such-package"):
        await host.prepare(Spec(packages=("perdure-no-such-package",)))


@pytest.mark.parametrize(
    "fields",
    [
        {"packages": ["jq; reboot"]},
        {"packages": ["./local.deb"]},
        {"pip": ["--index-url=elsewhere"]},
        {"pip": ["name @ file:///source"]},
        {"memory_mib": 16},
        {"memory": 256},
    ],
)
def test_a_bad_spec_is_refused(fields):
    with pytest.raises(ValidationError):
        Spec(**fields)


async def test_allowed_hosts_need_a_proxy(host):
    with pytest.raises(SetupError, match="given no `egress`"):
        await host.prepare(Spec(allow=("example.test",)))


async def test_with_no_vmm_the_error_says_what_to_install(host, monkeypatch):
    monkeypatch.setattr(programs.shutil, "which", lambda *arguments, **options: None)
    with pytest.raises(SetupError, match="never runs outside a VM"):
        await host.prepare(Spec())
    vmm, tools = check()
    assert not vmm.ok
    assert "apt-get install qemu-system-x86" in vmm.fix
    assert "mmdebstrap" in tools.fix


def test_this_machine_passes_the_check():
    assert all(finding.ok for finding in check())
