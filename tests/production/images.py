"""The programs that docker-compose.yml's images hold, installed on this machine instead."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from perdure.settings import Settings
from perdure.workers.devstack import programs


@dataclass
class Image:
    """What an image would add to a service's own settings. Paths are as the container sees them."""

    entrypoint: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    # Folders of this machine that it would have, by their path in it.
    folders: dict[str, Path] = field(default_factory=dict)


async def install(bin, temporal_version):
    """Put the programs in `bin` under their usual names. Returns a PATH, and the images by name."""
    cache = Settings().cache
    server, schema = _build_temporal(cache, f"v{temporal_version}")
    (bin / "temporal-server").symlink_to(server / "server")
    (bin / "temporal-sql-tool").symlink_to(server / "sql")
    (bin / "temporal").symlink_to(await programs.find_temporal(cache))
    (bin / "weed").symlink_to(await programs.find_program("weed", "seaweedfs", cache))
    # A copy, since PostgreSQL's user may not be able to enter the checkout.
    shutil.copy(Path(__file__).with_name("docker-entrypoint.sh"), bin)
    postgres = await programs.install_postgres(cache, "pgvector")
    path = os.pathsep.join(
        map(str, [bin, Path(sys.executable).parent, postgres, os.environ["PATH"], "/usr/sbin"])
    )
    perdure = Image(
        ["perdure"], {"PERDURE_HOME": "/data", "PERDURE_CACHE": "/data/cache", "PYTHONUNBUFFERED": "1"}
    )
    return path, {
        "pgvector/pgvector": Image(
            environment={
                "PGDATA": "/var/lib/postgresql/data",
                "PGHOST": "/tmp/",
                "FIRST_SCRIPTS": "/docker-entrypoint-initdb.d",
                "ADDRESS": "0.0.0.0",
            }
        ),
        "temporalio/admin-tools": Image(folders={"/etc/temporal/schema": schema}),
        "temporalio/server": Image(["temporal-server", "start"], {"TEMPORAL_BROADCAST_ADDRESS": "0.0.0.0"}),
        "chrislusf/seaweedfs": Image(["weed"]),
        "nginx": Image(),
        "pgbouncer": Image(),
        "perdure": perdure,
        "vmhost": perdure,
    }


def _build_temporal(cache, version):
    """Build Temporal's server and its schema tool from their Go module, once. It takes some minutes."""
    module, folder = "go.temporal.io/server", cache / "programs" / f"temporal-server-{version}"
    assert shutil.which("go"), "This needs Go, to build Temporal's server."
    if not (folder / "sql").exists():
        packages = [f"{module}/cmd/server@{version}", f"{module}/cmd/tools/sql@{version}"]
        subprocess.run(["go", "install", *packages], env=os.environ | {"GOBIN": str(folder)}, check=True)
    subprocess.run(["go", "mod", "download", f"{module}@{version}"], check=True)
    modules = subprocess.run(["go", "env", "GOMODCACHE"], check=True, capture_output=True, text=True).stdout
    return folder, Path(modules.strip(), f"{module}@{version}", "schema")
