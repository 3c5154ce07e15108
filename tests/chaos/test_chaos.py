"""A short `make chaos`, and proof that its judge can fail a run."""

import json
import os
import shutil
import sys
from pathlib import Path

from perdure.testing.harness import run_command


async def chaos(*options):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    finished = await run_command([sys.executable, "-m", "tests.chaos", "--json", *options], env, 600)
    assert finished.stdout, finished.stderr
    return finished.code, json.loads(finished.stdout)


async def test_every_effect_is_made_once_through_kills_and_freezes_of_every_process():
    code, report = await chaos("--seed", "1", "--faults", "12")
    assert not any(report["failures"].values()), report
    assert code == 0
    assert report["faults"] == 12
    targets = ("agent", "vm", "temporal", "postgres")
    assert set(report["by_target"]) == {
        f"{target} {kind}" for target in targets for kind in ("kill", "freeze")
    }
    assert report["between_effect_and_record"] >= 4
    assert set(report["completed_runs"]) == {"purchase", "purchase_local", "workshop", "workshop_local"}
    assert report["observed"]["continued_as_new"] > 0


async def test_the_judge_counts_duplicates_when_deduplication_is_broken():
    code, report = await chaos("--seed", "1", "--faults", "2", "--break-deduplication")
    shutil.rmtree(report["kept_in"])
    assert code == 1
    assert report["failures"]["duplicate"]
