import os
import tempfile

import pytest

from perdure.settings import Settings

pytest_plugins = ["perdure.testing.fixtures"]


@pytest.fixture
def newcomer():
    """The environment of someone with nothing set up: an empty PERDURE_HOME, no model and no key."""
    ours = ("PERDURE_", "TEMPORAL_", "OPENAI_")
    clean = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    with tempfile.TemporaryDirectory(prefix="perdure-") as home:
        yield clean | {"PERDURE_HOME": home, "PERDURE_CACHE": str(Settings().cache)}
