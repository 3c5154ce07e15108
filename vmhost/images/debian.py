"""Builds an image: a read-only root file system, a kernel and an initramfs.

It needs no privilege. The host only unpacks: no package's install script or setup.py runs outside a VM.
"""

import os
import shutil
import struct
from collections.abc import Callable
from pathlib import Path

from perdure.vmhost import programs
from perdure.vmhost.images import dpkg
from perdure.vmhost.threads import in_thread
from perdure.vmhost.values import Spec

# Increase this when the same Spec should give a different image.
REVISION = 1
ROOT, KERNEL, INITRD = "root", "vmlinux", "initrd"

_SUITE = "bookworm"
_BASE = (
    *("?essential", "usr-is-merged", "mawk", "procps", "busybox-static"),
    *("ca-certificates", "curl", "netbase", "tzdata", "python3", "python3-pip", "python3-venv"),
)
_MODULES = (
    *("virtio_ring", "virtio", "virtio_mmio", "virtio_blk", "virtio_console", "virtio-rng", "overlay"),
    *("vsock", "vmw_vsock_virtio_transport_common", "vmw_vsock_virtio_transport"),
)
_MERGE_USR = 'for d in bin sbin lib lib64; do mkdir -p "$1/usr/$d"; ln -s "usr/$d" "$1/$d"; done'
# The kernel is fetched alone, since its dependencies are for making an initramfs of Debian's kind.
_FETCH_KERNEL = """
set -e; cd "$1/.."; export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
apt-get download $(apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: //p')
apt-get --simulate install $PERDURE_BASE | sed -n 's/^Inst \\([^ ]*\\).*/\\1/p' > base-packages
"""
_UNUSED = (
    *("dev", "var/run", "var/cache/apt", "var/lib/apt"),
    *("usr/share/doc", "usr/share/man", "usr/share/locale"),
)
_LINKS = {"awk": "mawk", "which": "which.debianutils", "python": "python3", "pager": "more"}
_APPLETS = ("wget", "unzip", "xz", "bzip2", "less", "vi", "nc", "ip", "patch", "killall", "xxd", "bc")


async def build(spec: Spec, mirror: str | None, work: Path, out: Path, stage: Callable[[str], None]) -> None:
    """Leave ROOT, KERNEL and INITRD in `out`, using the empty folder `work`."""
    tree = await install(spec, mirror, work, stage)
    await _extract_kernel(work, tree, out)
    stage("Writing the root file system")
    await write_file_system(tree, out / ROOT)


async def install(spec: Spec, mirror: str | None, work: Path, stage: Callable[[str], None]) -> Path:
    """Unpack Debian and the Spec's packages under the empty folder `work`, and return the tree's root."""
    tree = work / "tree"
    stage("Downloading Debian packages")
    await programs.run(
        *(programs.find("mmdebstrap"), "--mode=chrootless", "--variant=extract", "--architectures=amd64"),
        *("--skip=essential/unlink", "--skip=cleanup/apt"),
        *(f"--setup-hook={_MERGE_USR}", f"--extract-hook={_FETCH_KERNEL}"),
        *(f"--include={package}" for package in (*_BASE, *spec.packages)),
        _SUITE,
        tree,
        *([mirror] if mirror else []),
        env={"PERDURE_BASE": " ".join(_BASE)},
        purpose="download the sandbox's Debian packages",
    )
    await dpkg.record(tree, configured=set((work / "base-packages").read_text().split()))
    await in_thread(_configure, tree)
    stage("Installing Python packages")
    await _install_python_packages(tree, spec.pip)
    return tree


async def archive(folder: Path) -> bytes:
    """Pack a folder as an initramfs. The kernel takes several of them, joined end to end."""
    names = b"\0".join(bytes(path.relative_to(folder)) for path in sorted(folder.rglob("*")))
    return await programs.run(
        *(programs.find("cpio"), "--create", "--null", "--format=newc", "--owner=0:0", "--quiet"),
        stdin=names + b"\0",
        cwd=folder,
        purpose="pack the initramfs",
    )


async def _extract_kernel(work: Path, tree: Path, out: Path) -> None:
    package, initramfs = work / "kernel", work / "initramfs"
    deb = next(work.glob("linux-image-*.deb"))
    await programs.run(programs.find("dpkg-deb"), "--extract", deb, package, purpose="unpack the kernel")
    (initramfs / "modules").mkdir(parents=True)
    for order, module in enumerate(_MODULES):
        shutil.copy(next(package.rglob(f"{module}.ko")), initramfs / "modules" / f"{order:02}-{module}.ko")
    shutil.copy(tree / "usr/bin/busybox", initramfs)
    (out / INITRD).write_bytes(await archive(initramfs))

    # The x86 boot protocol's header says where the compressed kernel lies. Its last four bytes are a size.
    image = next(package.glob("boot/vmlinuz-*")).read_bytes()
    offset, length = struct.unpack_from("<II", image, 0x248)
    start = (image[0x1F1] + 1) * 512 + offset
    payload = image[start : start + length - 4]
    await programs.run(programs.find("lz4"), "-d", "-", out / KERNEL, stdin=payload, purpose="unpack vmlinux")


def _configure(tree: Path) -> None:
    """Do the little that the base packages' install scripts would have done."""
    for folder in _UNUSED:
        shutil.rmtree(tree / folder, ignore_errors=True)
    for folder in ("dev", "workspace", "usr/local/bin", "usr/share/man/man1", "etc/ssl/certs", "opt", "mnt"):
        (tree / folder).mkdir(parents=True, exist_ok=True)
    for name, target in {**dict.fromkeys(_APPLETS, "busybox"), **_LINKS}.items():
        if not (tree / "usr/bin" / name).is_symlink() and not (tree / "usr/bin" / name).exists():
            (tree / "usr/bin" / name).symlink_to(target)
    (tree / "var/run").symlink_to("/run")
    (tree / "usr/lib/python3.11/EXTERNALLY-MANAGED").unlink()
    authorities = sorted(tree.glob("usr/share/ca-certificates/mozilla/*.crt"))
    settings = {
        "passwd": (tree / "usr/share/base-passwd/passwd.master").read_text(),
        "group": (tree / "usr/share/base-passwd/group.master").read_text(),
        "nsswitch.conf": (tree / "usr/share/libc-bin/nsswitch.conf").read_text(),
        "ssl/certs/ca-certificates.crt": "\n".join(path.read_text() for path in authorities),
        "hosts": "127.0.0.1 localhost sandbox\n",
        # mmdebstrap copies these three from the host.
        "hostname": "sandbox\n",
        "resolv.conf": "",
        "apt/sources.list": "",
    }
    for name, text in settings.items():
        (tree / "etc" / name).unlink(missing_ok=True)
        (tree / "etc" / name).write_text(text)


async def _install_python_packages(tree: Path, requirements: tuple[str, ...]) -> None:
    # The image's own Python picks the wheels and writes the bytecode, whatever version the host has.
    libraries = tree / "usr/lib/x86_64-linux-gnu"
    interpreter = tree / "usr/bin/python3.11"
    python = (libraries / "ld-linux-x86-64.so.2", "--library-path", libraries, interpreter, "-I")
    if requirements:
        packages = tree / "usr/local/lib/python3.11/dist-packages"
        await programs.run(
            *(*python, "-m", "pip", "install", "--only-binary=:all:", "--no-compile", "--no-input"),
            *(f"--target={packages}", "--", *requirements),
            cwd=tree / "workspace",
            purpose="install the sandbox's Python packages (wheels only; build others in `warmup`)",
        )
        for script in packages.glob("bin/*"):
            content = script.read_bytes().replace(bytes(interpreter), b"/usr/bin/python3")
            script.write_bytes(content)
            script.rename(tree / "usr/local/bin" / script.name)
    # -S: a .pth file of a package would otherwise run here. Some packages ship files that don't compile.
    await programs.run(
        *(*python, "-S", "-m", "compileall", "-qq", "-f", "-j0", "-s", tree, "-p", "/"),
        *(tree / "usr/lib/python3.11", tree / "usr/lib/python3", tree / "usr/local"),
        purpose="compile the image's Python modules",
        exit_codes=(0, 1),
    )


async def write_file_system(tree: Path, image: Path, owners: Path | None = None) -> None:
    """Write a tree as an ext4 file system. `owners` is fakeroot's record of the files that aren't root's."""
    sizes = await in_thread(_sizes, tree)
    kibibytes = (sum(sizes) + 8192 * len(sizes)) // 1024 + 65536
    # Under fakeroot, the builder's files appear as root's.
    await programs.run(
        *(programs.find("fakeroot"), *(["-i", owners.name] if owners else [])),
        *(programs.find("mkfs.ext4"), "-q", "-b4096", "-m0"),
        *("-O", "^has_journal,^resize_inode", "-N", str(len(sizes) + 1024), "-d", tree),
        *(image, f"{kibibytes}k"),
        # fakeroot gives that file's name to a shell unquoted, so it must not hold the cache's path.
        cwd=owners.parent if owners else None,
        purpose="write the root file system",
    )


def _sizes(tree: Path) -> list[int]:
    sizes, pending = [], [str(tree)]
    while pending:
        for entry in list(os.scandir(pending.pop())):
            sizes.append(entry.stat(follow_symlinks=False).st_size)
            if entry.is_dir(follow_symlinks=False):
                pending.append(entry.path)
    return sizes
