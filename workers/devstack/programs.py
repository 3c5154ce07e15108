"""Find a program on this machine, or install it from conda-forge into the user's cache."""

import asyncio
import fcntl
import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

from perdure.errors import SetupError

OLDEST_POSTGRES = 14
OLDEST_TEMPORAL_SERVER = (1, 29)

# PostgreSQL won't run as root, and no other user can enter /root. Root's copy goes here instead.
SHARED_CACHE = Path("/var/cache/perdure")


async def find_program(name: str, package: str, cache: Path) -> Path:
    """The program `name` from PATH, else from the conda-forge `package`."""
    if found := shutil.which(name):
        return Path(found)
    return await install([package], cache) / name


async def find_temporal(cache: Path) -> Path:
    """Temporal's CLI, which holds the development server."""
    found = shutil.which("temporal")
    if found and _version(Path(found), "Server ") >= OLDEST_TEMPORAL_SERVER:
        return Path(found)
    return await install(["temporalio-cli"], cache) / "temporal"


async def find_postgres(cache: Path, major: int | None = None) -> Path:
    """The folder that holds `postgres` and `initdb`. Existing data needs the `major` that wrote it."""
    candidates = sorted(Path("/usr/lib/postgresql").glob("*/bin/postgres"), reverse=True)
    if on_path := shutil.which("postgres"):
        candidates.insert(0, Path(on_path).resolve())
    for postgres in candidates:
        if os.geteuid() == 0 and not _reachable_by_any_user(postgres):
            continue
        found = _version(postgres)[0]
        if found == major or (major is None and found >= OLDEST_POSTGRES):
            return postgres.parent
    return await install_postgres(cache, major=major)


async def install_postgres(cache: Path, *extensions: str, major: int | None = None) -> Path:
    """Install PostgreSQL, with extensions such as `pgvector`, where the account that runs it can reach it."""
    if os.geteuid() == 0 and not _reachable_by_any_user(cache.resolve()):
        cache = SHARED_CACHE
    if major is None:
        return await install(["postgresql", *extensions], cache)
    for postgres in sorted(cache.glob("programs/postgresql*/bin/postgres")):
        if not extensions and (postgres.parents[1] / ".complete").exists() and _version(postgres)[0] == major:
            return postgres.parent
    return await install([f"postgresql={major}", *extensions], cache)


async def install(packages: list[str], cache: Path) -> Path:
    """Install conda-forge packages once, however many processes ask, and return their `bin` folder."""
    prefix = cache / "programs" / re.sub(r"[^\w.+-]+", "-", "+".join(packages))
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{prefix}.lock", "w") as lock:
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)
            if not complete.exists():
                # A prefix can't be moved once made, so a marker says that it is whole.
                shutil.rmtree(prefix, ignore_errors=True)
                await _download(packages, prefix, cache / "conda")
                complete.touch()
    except OSError as error:
        raise SetupError(f"Can't write to {cache}: {error.strerror}. Set PERDURE_CACHE.") from error
    return prefix / "bin"


async def _download(packages: list[str], prefix: Path, downloads: Path) -> None:
    import rattler

    names = " and ".join(packages)
    print(f"Installing {names} from conda-forge into {prefix} (once)", file=sys.stderr)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty()
        )
        if sys.stderr.isatty():
            print(file=sys.stderr)  # its progress bar leaves the cursor in mid-line
    except Exception as error:  # rattler's errors share no base class
        raise SetupError(
            f"Can't install {names} from conda-forge: {error}. Check the network, or put it on PATH."
        ) from error


def _version(program: Path, label: str = "") -> tuple[int, int]:
    try:
        said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    except OSError:
        return (0, 0)
    match = re.search(label + r"(\d+)\.(\d+)", said)
    return (int(match[1]), int(match[2])) if match else (0, 0)


def _reachable_by_any_user(path: Path) -> bool:
    return all(part.stat().st_mode & stat.S_IXOTH for part in (path, *path.parents) if part.exists())
