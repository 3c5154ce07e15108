"""The protocol holds within the small bounds, and the model would notice if it did not."""

import re
from functools import cache
from pathlib import Path

import pytest

from perdure.protocol import calls, debts
from perdure.protocol.calls import State
from perdure.protocol.debts import Debt
from tests.model.checker import Checker
from tests.model.searches import FAULTS, PROPERTIES, SMALL, Bound

SOURCE = "\n".join(path.read_text() for path in Path(__file__).parent.glob("*.pml"))


@pytest.fixture(scope="module")
def checker(tmp_path_factory):
    return Checker(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def verdict_of(checker):
    return cache(checker.search)


@pytest.mark.parametrize("bound", SMALL, ids=str)
def test_every_property_holds(verdict_of, bound):
    verdict = verdict_of(bound)
    assert verdict.violated is None, verdict.trace
    assert verdict.complete


def test_every_situation_of_interest_is_reached(verdict_of):
    reached = {name for bound in SMALL for name in verdict_of(bound).reached}
    assert reached == set(re.findall(r"(?<!#define )witness\((\w+)", SOURCE))


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name.lower())
def test_a_fault_that_is_put_back_is_caught_by_its_property(checker, fault):
    verdict = checker.put_back(fault)
    assert verdict.violated == fault.caught_by
    assert "a worker" in verdict.trace
    assert checker.search(fault.bound, properties=[fault.caught_by]).holds


def test_every_property_is_shown_to_fail_by_some_fault():
    assert {fault.caught_by for fault in FAULTS} | {"tables_accept_every_entry"} == set(PROPERTIES)


@pytest.mark.parametrize(
    ("table", "row", "cell", "broken"),
    [
        (calls.TABLE, State.SAID_NOT, {"succeed": State.HAPPENED}, "contradiction_is_told"),
        (debts.DEBT_TABLE, Debt.NONE, {"owe": Debt.NONE}, "no_lost_debt"),
        (calls.TABLE, State.DEFERRED, {"succeed": calls.Refusal("no")}, "tables_accept_every_entry"),
    ],
    ids=["no_conflict", "no_debt", "callback_refused"],
)
def test_a_changed_cell_of_the_products_table_changes_the_verdict(
    monkeypatch, tmp_path, table, row, cell, broken
):
    monkeypatch.setitem(table, row, table[row]._replace(**cell))
    assert Checker(tmp_path, optimise=False).search(Bound(1, 1), properties=[broken]).violated == broken


def test_a_search_that_is_cut_short_does_not_count(checker):
    verdict = checker.search(Bound(1, 1), depth=10)
    assert verdict.violated is None
    assert not verdict.holds


def test_a_missing_spin_is_an_error(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="needs `spin`"):
        Checker(tmp_path)
