"""docs/guarantees.md names the tests that show each promise. They must exist."""

import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_every_test_that_the_page_names_exists():
    page = (TESTS.parent / "docs/guarantees.md").read_text()
    named = []
    for word in re.findall(r"`([\w/]+\.py|test_\w+)`", page):
        if word.endswith(".py"):
            source = (TESTS / word).read_text()
        else:
            named.append((word, f"def {word}" in source))
    assert len(named) > 40
    assert [word for word, found in named if not found] == []
