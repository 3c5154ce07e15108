import pytest

from tests.frameworks import FRAMEWORKS
from tests.integration.hosted.office import Office


@pytest.fixture(params=FRAMEWORKS)
def framework(request, harness):
    return request.param


@pytest.fixture
def office():
    return Office()
