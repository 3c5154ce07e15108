"""Typed facts are stored as they always were, and each stored entry reads as its own class."""

import dataclasses
import re
from pathlib import Path
from typing import get_args

import pytest

from perdure.store.ledger import kinds

SHAPES = [shape for shape in get_args(kinds.AnyFacts) if shape is not kinds.Unknown]


def least(shape):
    """With only what it must have, and the first fact that marks it."""
    fields = dataclasses.fields(shape)
    required = [each.name for each in fields if each.default is each.default_factory is dataclasses.MISSING]
    return shape(**dict.fromkeys([*required, *shape.WHEN[:1]], 7))


def subclasses(base):
    return {each for direct in base.__subclasses__() for each in (direct, *subclasses(direct))}


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.__name__)
def test_facts_read_back_as_their_own_class(shape):
    facts = least(shape)
    assert kinds.read(shape.KIND, facts.to_json()) == facts


def test_every_class_with_a_kind_is_in_the_union():
    assert {each for each in subclasses(kinds.Facts) if each.KIND} == set(SHAPES)


def test_the_manual_lists_exactly_these_kinds():
    page = (Path(__file__).parents[2] / "docs/ledger.md").read_text()
    table = page.split("| About | Kinds |")[1].split("\n\n")[0]
    listed = set(re.findall(r"`([a-z_]+)`", re.sub(r"\(.*?\)", "", table)))
    assert listed == {shape.KIND for shape in SHAPES}


def test_a_default_is_left_out_and_a_required_none_is_kept():
    assert kinds.Done().to_json() == {}
    assert kinds.Done(stop=False).to_json() == {"stop": False}
    assert kinds.Cancel(undo=True).to_json() == {"undo": True}
    assert kinds.RebuildRequest(target=None).to_json() == {"target": None}
    # The database tells "no relatives were looked at" from "there were none".
    assert "relatives" not in kinds.Intent(tool="pay", effect="once").to_json()
    assert kinds.Intent(tool="pay", effect="once", relatives=[]).to_json()["relatives"] == []


def test_what_a_later_release_adds_is_passed_over():
    assert kinds.read("toast", {"by": "ana"}) == kinds.Unknown()
    assert kinds.read("used", {"request": "req_1", "votes": 2}) == kinds.Used(request="req_1")
