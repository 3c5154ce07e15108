"""Today's workflow code must replay the histories of every release."""

from pathlib import Path

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from perdure.workflows.pipeline import AnyPipeline
from perdure.workflows.resident import RESIDENT_WORKFLOWS

HISTORIES = sorted((Path(__file__).parents[1] / "released/histories").glob("*.json"))


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: path.stem)
async def test_a_recorded_history_replays(path):
    history = WorkflowHistory.from_json(path.stem.rpartition(".")[2], path.read_text())
    replayer = Replayer(workflows=[AnyPipeline, *RESIDENT_WORKFLOWS])
    result = await replayer.replay_workflow(history, raise_on_replay_failure=False)
    assert result.replay_failure is None


def test_there_are_histories_to_replay():
    assert len(HISTORIES) >= 5
