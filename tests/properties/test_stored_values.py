"""For any type and value, what is stored comes back equal, or is refused by name. No stack is needed."""

import json

import pytest

from perdure.store import payloads
from perdure.values import Contract, Misfit, Stored, capture
from tests.properties.seeded import for_all
from tests.properties.typed_values import CASES, SECRET, UNSTORABLE, described

KEY = bytes(32)


def through_the_database(stored):
    packed = payloads.pack(stored, KEY)
    assert SECRET.encode() not in packed.body + (packed.exact or b"")
    return Stored(payloads.decode(packed.body), payloads.unpack_exact(packed.exact, KEY))


@for_all(CASES, 400)
def test_a_value_comes_back_equal_or_is_refused_by_name(case):
    contract, before = Contract(case.kind, "The case"), described(case.value)
    if not case.storable:
        with pytest.raises(Misfit, match=UNSTORABLE):
            contract.admit(capture(case.value))
        return
    captured = through_the_database(capture(case.value))
    stored = through_the_database(contract.admit(captured))
    assert described(contract.restore(stored)) == before == described(case.value)
    assert stored.lost == []
    assert SECRET not in json.dumps([captured.shown(), stored.shown()])

    again = contract.store(contract.restore(stored))
    assert payloads.pack(again, KEY).hash == payloads.pack(stored, KEY).hash
    assert capture(contract.restore(stored)).same(captured)


@for_all(CASES, 200)
def test_a_value_is_the_same_under_a_type_that_a_deploy_has_widened(case):
    if case.storable:
        stored = Contract(list[case.kind], "Before").store([case.value])
        assert described(Contract(list[case.kind] | None, "After").restore(stored)) == described([case.value])
