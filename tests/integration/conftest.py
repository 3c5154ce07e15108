import pytest

from tests.repairs import Bank


@pytest.fixture
def bank():
    bank = Bank()
    yield bank
    for gate in bank.open.values():
        gate.set()
