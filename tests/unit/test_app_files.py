"""An app's file, as editors and shells save it."""

import sys

import pytest

from perdure import DefinitionError
from perdure.definitions import load_app

SOURCE = """from perdure import Agent, Pipeline
shop = Pipeline("shop", description="Théière", steps=[Agent("clerk")])
"""


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_a_byte_order_mark_and_windows_line_ends_are_read(tmp_path):
    (tmp_path / "windows_app.py").write_text(SOURCE, "utf-8-sig", newline="\r\n")
    assert load_app(tmp_path / "windows_app.py").pipelines["shop"].describe()["description"] == "Théière"


def test_utf_16_is_refused_with_the_remedy(tmp_path):
    (tmp_path / "wide_app.py").write_text(SOURCE, "utf-16")
    with pytest.raises(DefinitionError, match=r"wide_app\.py fails to import: .*Save it as UTF-8"):
        load_app(tmp_path / "wide_app.py")
