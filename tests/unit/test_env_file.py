"""A settings file as people save it gives the same settings, or a message that names the cause."""

import os
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from perdure import InvalidInput, Settings
from perdure.workers import cli
from perdure.workers.cli import env_file
from perdure.workers.cli.env_file import MAX_BYTES, load_env_file

CLEAN = "PERDURE_MODEL=modèle\nPASSWORD=a${b}c#d\n"


@pytest.fixture
def environment(monkeypatch):
    empty = {}
    monkeypatch.setattr(env_file, "os", SimpleNamespace(environ=empty, path=os.path, fsdecode=os.fsdecode))
    return empty


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r").encode(),
        "# Réglages\n\nexport PERDURE_MODEL = \"modèle\"  # ours\n  PASSWORD='a${b}c#d'".encode(),
    ],
)
def test_each_way_of_saving_gives_the_same_settings(environment, tmp_path, content):
    (tmp_path / ".env").write_bytes(content)
    load_env_file(tmp_path / ".env")
    assert environment == {"PERDURE_MODEL": "modèle", "PASSWORD": "a${b}c#d"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"A=1\nB=s3cret\0", "line 2"),
        (b"A=1\n\n\nKEY: s3cret\n", "line 4"),
        (b"A=1\r\ns3cret\r\n", "line 2"),
        (b'A=1\nKEY="s3cret\n', "line 2"),
        ("\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}KEY=s3cret".encode(), "line 1"),
        (b"#" * (MAX_BYTES + 1), "larger than 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_sets_nothing_and_shows_no_secret(environment, tmp_path, content, cause):
    (tmp_path / ".env").write_bytes(content)
    with pytest.raises(InvalidInput, match=cause) as refused:
        load_env_file(tmp_path / ".env")
    assert ("s3cret" in str(refused.value), environment) == (False, {})


def test_the_environment_wins(environment, tmp_path):
    environment["A"] = "shell"
    (tmp_path / ".env").write_text("A=file\nB=file")
    load_env_file(tmp_path / ".env")
    assert environment == {"A": "shell", "B": "file"}


@patch.dict(os.environ, clear=True)
def test_the_file_reaches_a_commands_settings_and_options(tmp_path):
    os.environ["PERDURE_HOME"] = str(tmp_path)
    url = "postgresql://twin@localhost/perdure"
    (tmp_path / ".env").write_text(f"PERDURE_MIGRATE_URL={url}\nPERDURE_DATABASE_URL={url}")
    done = CliRunner().invoke(cli.app, ["--env-file", str(tmp_path / ".env"), "migrate"])
    assert "Both URLs connect as 'twin'" in str(done.exception)
    missing = CliRunner().invoke(cli.app, ["--env-file", str(tmp_path / "absent"), "migrate"])
    assert "No such file" in str(missing.exception)


@patch.dict(os.environ, clear=True)
def test_a_tilde_in_a_folder_means_the_home_folder(tmp_path):
    os.environ["HOME"] = str(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/stack.json").write_text('{"PERDURE_TASK_QUEUE": "found"}')
    (tmp_path / ".env").write_text("PERDURE_HOME=~/data\nPERDURE_CACHE=~/cache")
    load_env_file(tmp_path / ".env")
    settings = Settings.load()
    assert (settings.home, settings.cache) == (tmp_path / "data", tmp_path / "cache")
    assert settings.task_queue == "found"
