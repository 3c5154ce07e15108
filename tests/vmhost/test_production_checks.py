"""`perdure doctor`'s checks of a Firecracker host, on made-up machines."""

import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from perdure.vmhost import Finding, doctor, production
from perdure.workers.cli import doctor as command

CPU = "sys/devices/system/cpu"
ROOT_MOUNT = "/dev/sda1 / ext4 rw,relatime 0 0\n"
MOUNTS = f"{ROOT_MOUNT}cgroup2 /sys/fs/cgroup cgroup2 rw,nodev,noexec,favordynmods 0 0\n"
SWAPS = "Filename\tType\tSize\tUsed\tPriority\n"
SOUND = {
    "proc/sys/kernel/osrelease": "6.1.0-28-amd64\n",
    "proc/cmdline": "root=/dev/sda1 console=ttyS0,115200 quiet\n",
    "proc/mounts": MOUNTS,
    "proc/swaps": SWAPS,
    "sys/fs/cgroup/cgroup.controllers": "cpuset cpu io memory pids\n",
    "sys/kernel/mm/ksm/run": "0\n",
    f"{CPU}/smt/active": "0\n",
    f"{CPU}/vulnerabilities/meltdown": "Not affected\n",
    f"{CPU}/vulnerabilities/mds": "Mitigation: Clear CPU buffers; SMT vulnerable\n",
    "usr/bin/jailer": "",
    "srv/my vms/name": "",
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Returns a function that changes files of a sound machine, and returns its findings that have a fix."""
    owners = {}
    real_stat = Path.stat

    def stat_with_owner(path, **options):
        found = real_stat(path, **options)
        return os.stat_result((*found[:4], *owners.get(path, (0, 0)), *found[6:]))

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    def advice(files=None, modes=None, owned=None):
        write(files or {})
        for path in (tmp_path, *tmp_path.rglob("*")):
            path.chmod((modes or {}).get(str(path.relative_to(tmp_path)), 0o755))
        owners.update({tmp_path / name: owner for name, owner in (owned or {}).items()})
        with monkeypatch.context() as patch:
            patch.setattr(Path, "stat", stat_with_owner)
            found = production.check(
                [Path("/usr/bin/jailer")], Path("/srv/my vms"), Path("/srv/cache"), tmp_path
            )
        return [each for each in found if each.fix or not each.ok]

    write(SOUND)
    return advice


@pytest.mark.parametrize(
    "files",
    [
        {},
        {"proc/mounts": ROOT_MOUNT, "sys/module/kvm/parameters/nx_huge_pages": "never\n"},
        {"proc/mounts": ROOT_MOUNT, "proc/sys/kernel/osrelease": "6.18.2\n"},
        {"proc/mounts": f"{MOUNTS}/dev/sdb /srv ext4 rw,nodev 0 0\n/dev/sdc /srv xfs rw 0 0\n"},
        {"proc/mounts": f"{MOUNTS}/dev/sdb /srv/my ext4 rw,nodev 0 0\n"},
        {"proc/cmdline": "console=tty0\n"},
    ],
)
def test_a_sound_machine_gets_no_advice(machine, files):
    assert machine(files) == []


@pytest.mark.parametrize(
    ("file", "text", "name", "said"),
    [
        ("proc/sys/kernel/osrelease", "6.12.9-amd64", "Host kernel", "not tested on 6.12.9"),
        ("sys/fs/cgroup/cgroup.controllers", "cpu io pids", "Cgroups", "unified_cgroup_hierarchy"),
        ("proc/mounts", f"{MOUNTS}/dev/sdb /srv/my\\040vms xfs rw 0 0", "VM folder", "two mounts"),
        ("proc/swaps", f"{SWAPS}/swapfile file 1024 0 -2", "Swap", "/swapfile"),
        (f"{CPU}/smt/active", "1", "SMT", "nosmt"),
        ("sys/kernel/mm/ksm/run", "1", "Page merging", "/sys/kernel/mm/ksm/run"),
        (f"{CPU}/vulnerabilities/retbleed", "Vulnerable", "CPU flaws", "Not mitigated: retbleed."),
        (f"{CPU}/vulnerabilities/v2", "Mitigation: IBRS; BHI: Vulnerable", "CPU flaws", "Not mitigated: v2."),
        ("proc/cmdline", "console=ttyS0 loglevel=7", "Kernel console", "quiet loglevel=1"),
        ("proc/mounts", ROOT_MOUNT, "VM start", "favordynmods"),
    ],
)
def test_each_weakness_is_a_warning_with_a_fix(machine, file, text, name, said):
    (finding,) = machine({file: text})
    assert (finding.name, finding.ok) == (name, True)
    assert said in f"{finding.detail} {finding.fix}"


def test_a_folder_in_which_no_jail_can_work_is_a_failure(machine):
    (finding,) = machine({"proc/mounts": f"{MOUNTS}tmpfs /srv tmpfs rw,nodev,noexec 0 0"})
    assert not finding.ok
    assert "/srv is mounted nodev and noexec" in finding.detail


def test_paths_that_another_user_can_change_are_named(machine):
    modes = {"srv": 0o777, "usr": 0o775, "usr/bin": 0o775}
    (finding,) = machine(modes=modes, owned={"usr/bin": (0, 50), "usr/bin/jailer": (1000, 0)})
    assert finding.detail == "Users other than root can change /srv, /usr/bin, /usr/bin/jailer."


def test_a_machine_that_shows_nothing_is_not_called_sound(tmp_path):
    findings = production.check([], Path("/vms"), Path("/cache"), tmp_path / "absent")
    assert [each.name for each in findings if each.fix] == ["Host kernel", "Cgroups", "CPU flaws"]


def test_only_a_host_that_may_use_firecracker_is_checked(tmp_path, monkeypatch):
    def checked(driver):
        return "Swap" in [each.name for each in doctor.check(tmp_path, driver, tmp_path)]

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(production, "check", lambda *_: [Finding("Swap", True, "off")])
    assert not checked("auto")
    monkeypatch.setattr(doctor, "find_program", Path)
    assert [checked(driver) for driver in ("auto", "firecracker", "qemu")] == [True, True, False]


def test_a_warning_fails_only_a_strict_doctor(monkeypatch):
    async def checks(settings):
        return [Finding("SMT", True, "It is on.", "Boot with nosmt.")]

    monkeypatch.setattr(command, "_run_checks", checks)
    plain, strict = (CliRunner().invoke(command.commands, each) for each in ([], ["--strict", "--json"]))
    assert (plain.exit_code, "warning" in plain.stdout) == (0, True)
    assert (strict.exit_code, json.loads(strict.stdout)[0]["fix"]) == (1, "Boot with nosmt.")
