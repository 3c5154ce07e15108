"""What a release made public stays: the surface may grow, and never shrink."""

import json

import pytest

from tests.released.record_surface import FOLDER, broken, surface

CURRENT = surface()
START = {"has": ["name", "input", "id"], "position": ["name", "input"], "needs": ["name"], "async": True}


@pytest.mark.parametrize("path", sorted(FOLDER.iterdir()), ids=lambda path: path.stem)
def test_all_that_a_release_offered_is_still_there(path):
    released = json.loads(path.read_bytes())
    assert {"perdure.Agent", "$ perdure start", "POST /v1/runs", "run signal approve"} <= released.keys()
    assert broken(released, CURRENT) == []


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"has": ["name", "input"]}, "start lacks id"),
        ({"position": ["input", "name"]}, "start takes its arguments in another order"),
        ({"needs": ["name", "id"]}, "start needs id"),
        ({"async": None}, "start has changed between sync and async"),
    ],
)
def test_a_change_that_breaks_callers_is_named(change, fault):
    assert broken({"start": START}, {"start": START | change}) == [fault]


def test_a_removal_fails_and_an_addition_passes():
    wider = START | {"has": [*START["has"], "delay"], "position": ["name", "input", "id"], "needs": []}
    assert broken({"start": START}, {"start": wider, "stop": {}}) == []
    assert broken({"start": START, "stop": {}}, {"start": START}) == ["stop is gone"]
