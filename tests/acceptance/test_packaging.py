"""What reaches someone who has no checkout: the wheel, and the app that `perdure init` writes."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from perdure.testing import eventually
from perdure.testing.harness import run_command

ROOT = Path(__file__).parents[2]
LINKED = ("activities", "examples", "vmhost", "workers", "workflows")


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(tmp_path):
    # From a copy, because a build leaves files behind, and takes stale ones along.
    source = tmp_path / "source"
    for folder in ("perdure", *LINKED):
        shutil.copytree(
            ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    files = [path.relative_to(source) for path in source.glob("*/**/*") if path.is_file()]
    expected = {str(path if path.parts[0] == "perdure" else "perdure" / path) for path in files}

    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    done = subprocess.run([sys.executable, "-c", build], cwd=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    [wheel] = (source / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert "perdure/store/migrations/0001_ledger.sql" in expected
    assert held == expected


async def test_init_writes_an_app_that_passes_its_tests_and_runs_with_no_key(
    harness, client, newcomer, tmp_path
):
    folder = tmp_path / "mon café"
    assert (await harness.cli("init", folder)).code == 0
    tested = await run_command(["env", "-C", folder, sys.executable, "-m", "pytest", "-q"], newcomer, 300)
    assert (tested.code, "2 passed" in tested.stdout) == (0, True), tested.stdout

    await harness.worker(folder / "app.py", env={"PERDURE_MODEL": "", "OPENAI_BASE_URL": ""})
    run = await client.start("refund", {"order": "A-1", "message": "Broken."}, id=harness.unique("refund"))

    async def requests():
        return (await run.show()).requests

    await client.approve((await eventually(requests))[0].id)
    assert await run.result() == "Refunded 4200 cents for A-1."


async def test_init_overwrites_nothing(harness, tmp_path):
    (tmp_path / "conftest.py").write_text("mine")
    refused = await harness.cli("init", tmp_path)
    assert (refused.code, "conftest.py" in refused.stderr) == (2, True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"conftest.py": "mine"}
