"""A short `make chaos`, and proof that its judge can fail a run."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from perdure.testing.harness import run_command


async def chaos(*options):
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    finished = await run_command([sys.executable, "-m", "tests.chaos", "--json", *options], env, 600)
    assert finished.stdout, finished.stderr
    return finished.code, json.loads(finished.stdout)


async def test_every_effect_is_made_once_through_faults_of_every_process_and_repairs():
    code, report = await chaos("--seed", "1", "--faults", "12", "--repairs", "12")
    assert not any(report["failures"].values()), report
    assert code == 0
    assert report["faults"] == 12
    kinds = {f"{target} {kind}" for target in ("agent", "vm", "temporal") for kind in ("kill", "freeze")}
    assert set(report["by_target"]) == kinds | {"postgres outage", "postgres freeze"}
    assert report["between_effect_and_record"] >= 3
    assert {"purchase completed", "hosted_pydantic_ai completed", "workshop completed"} <= set(
        report["ended_runs"]
    )
    assert report["repairs"] >= 12
    observed = report["observed"]
    assert all(observed[count] for count in ("refunds", "callbacks", "continued_as_new", "audited_entries"))


@pytest.mark.parametrize(
    ("options", "failure"),
    [
        (["--faults", "2", "--break-deduplication"], "duplicate"),
        (["--faults", "1", "--repairs", "6", "--break-refunds"], "lost_refund"),
    ],
)
async def test_the_judge_notices_broken_workers(options, failure):
    code, report = await chaos("--seed", "1", *options)
    shutil.rmtree(report["kept_in"])
    assert code == 1
    assert report["failures"][failure]
