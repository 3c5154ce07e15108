"""A Linux machine with working KVM, for machines that have none: QEMU emulates a CPU with AMD-V.

It sees this machine's programs and this checkout at their usual paths, read-only. It needs Debian 12.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from perdure.vmhost import programs
from perdure.vmhost.images.debian import archive

CHECKOUT = Path(__file__).parents[2]
CACHE_INSIDE = "/cache"
OUTER_LOOPBACK = "10.0.2.2"
PATIENCE = 10  # multiplies time limits inside

_CACHE_PARTS = ("files", "objects/shared", "objects/recipes")
_MODULES = (
    "virtio_pci",
    "virtio_blk",
    "virtio_net",
    "9pnet_virtio",
    "9p",
    "crc32c_generic",
    "ext4",
    "kvm-amd",
)


async def prepare(command, env, work, cache, *, writable=(), network=False, ports=()):
    """Return a command line that runs `command` inside, and leaves its exit code in `work`/out/status.

    The images of the VM cache `cache` are copied to CACHE_INSIDE/vm. With `network`, each of `ports` leads
    from its loopback to this machine's.
    """
    debian = _fetch_debian(cache.parent / "emulated-host")
    (work / "out").mkdir(parents=True)
    shares = dict.fromkeys(_program_folders(), False) | dict.fromkeys([work / "out", *writable], True)

    initramfs = work / "initramfs"
    _copy_modules(debian, initramfs / "modules")
    shutil.copy(debian / "bin/busybox", initramfs)
    shutil.copy(Path(__file__).with_name("init.sh"), initramfs / "init")
    (initramfs / "init").chmod(0o755)
    (initramfs / "command").write_text(_forwarding(ports) + _script(command, env, work / "out/status"))
    mounts, devices = [], []
    for number, (folder, may_write) in enumerate(shares.items()):
        mounts.append(f"share{number} {'rw,cache=mmap' if may_write else 'ro,cache=loose'} {folder}\n")
        export = f"local,path={folder},mount_tag=share{number},security_model=none,multidevs=remap"
        devices += ["-virtfs", export if may_write else f"{export},readonly=on"]
    (initramfs / "shares").write_text("".join(mounts))
    (work / "initrd").write_bytes(await archive(initramfs))
    _make_disk(work, cache)

    return [
        *("nice", "qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"),
        *("-accel", "tcg", "-M", "q35", "-cpu", "EPYC,+svm,+npt,check=off", "-smp", "1", "-m", "3G"),
        *("-kernel", str(next(debian.glob("boot/vmlinuz-*"))), "-initrd", str(work / "initrd")),
        *("-append", f"console=ttyS0 loglevel=3 panic=-1 mitigations=off {_clock_arguments()}"),
        *("-drive", f"file={work / 'disk'},format=raw,if=virtio,cache=unsafe"),
        *(("-nic", "user,model=virtio-net-pci") if network else ()),
        *devices,
    ]


def _forwarding(ports):
    return "".join(f"/busybox nc -ll -p {port} -e /busybox nc {OUTER_LOOPBACK} {port} &\n" for port in ports)


def _script(command, env, status):
    variables = {"PATH": os.environ["PATH"], "HOME": "/root", "LANG": "C.UTF-8", **env}
    line = shlex.join(["env", *(f"{name}={value}" for name, value in variables.items()), *map(str, command)])
    return (
        f"cd {shlex.quote(str(CHECKOUT))}\n"
        f"{line} </dev/null\n"
        f"echo $? >{shlex.quote(str(status))}\n"
        "/busybox poweroff -f\n"
    )


def _program_folders():
    wanted = [Path("/usr"), Path("/etc"), CHECKOUT, Path(sys.base_prefix), Path(sys.prefix)]
    for name in ("firecracker", "jailer"):
        found = Path(shutil.which(name))
        wanted += [found.parent, found.resolve().parent]
    folders = {folder.resolve() for folder in wanted}
    return sorted(folder for folder in folders if not folders.intersection(folder.parents))


def _fetch_debian(folder):
    """Unpack Debian's general kernel, which has 9p as the cloud kernel does not, and a static shell."""
    tree = folder / "tree"
    if not tree.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        depends = subprocess.check_output(["apt-cache", "depends", "linux-image-amd64"], text=True)
        kernel = re.search(r"linux-image-\d\S+", depends).group()
        subprocess.run(["apt-get", "-qq", "download", kernel, "busybox-static"], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, folder / "partial"], check=True)
            package.unlink()
        (folder / "partial").rename(tree)
    return tree


def _copy_modules(debian, destination):
    """Number the modules so that each loads after those that it depends on."""
    available = {path.stem: path for path in debian.rglob("*.ko")}
    ordered = []

    def add(name):
        if name not in ordered:
            depends = re.search(rb"depends=([\w,-]*)\0", available[name].read_bytes()).group(1).decode()
            for dependency in filter(None, depends.split(",")):
                add(dependency)
            ordered.append(name)

    for name in _MODULES:
        add(name)
    destination.mkdir(parents=True)
    for number, name in enumerate(ordered):
        shutil.copy(available[name], destination / f"{number:02}-{name}.ko")


def _make_disk(work, cache):
    # Jails take images by hard link, so these must lie on the same file system as the VMs.
    inside = work / "disk-contents" / CACHE_INSIDE.lstrip("/") / "vm"
    inside.mkdir(parents=True)
    images = [path.relative_to(cache) for folder in _CACHE_PARTS for path in cache.glob(f"{folder}/image-*")]
    subprocess.run(["cp", "--archive", "--parents", *images, inside], cwd=cache, check=True)
    mkfs = [programs.find("mkfs.ext4"), "-q", "-d", work / "disk-contents", work / "disk", "40G"]
    subprocess.run(mkfs, check=True, stdout=subprocess.DEVNULL)
    shutil.rmtree(work / "disk-contents")


def _clock_arguments():
    # Calibrating the timer hangs under emulation. BogoMIPS are twice the steady TSC rate.
    bogomips = re.search(r"bogomips\s*: ([\d.]+)", Path("/proc/cpuinfo").read_text()).group(1)
    return f"tsc_early_khz={round(float(bogomips) * 500)} tsc=reliable no_timer_check"
