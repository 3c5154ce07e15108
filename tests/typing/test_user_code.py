"""mypy and pyright accept the right uses in user_code.py, and report each of the wrong ones."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
SAMPLE = Path(__file__).with_name("user_code.py")
WRONG = {n for n, line in enumerate(SAMPLE.read_text().splitlines(), 1) if line.endswith("  # wrong")}


def run(*arguments):
    # With any of these, pyright's launcher could download another version in place of its bundled one.
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYRIGHT_PYTHON_")}
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stdout


def assert_only_wrong_lines(errors):
    """`errors` has a line number and a message for each error."""
    assert [error for error in errors if error[0] not in WRONG] == []
    assert {line for line, _ in errors} == WRONG


def test_mypy_strict():
    # `silent` is how mypy treats an installed package: it reads the types, and reports nothing there.
    options = ["--strict", "--config-file=", "--follow-imports=silent", "--cache-dir=.mypy_cache/user_code"]
    found = map(json.loads, run("mypy", *options, "--output=json", SAMPLE).splitlines())
    errors = [(each["line"], each["message"]) for each in found if each["severity"] == "error"]
    assert_only_wrong_lines(errors)


def test_pyright():
    found = json.loads(run("pyright", "--outputjson", "--pythonpath", sys.executable, SAMPLE))
    errors = [(each["range"]["start"]["line"] + 1, each["message"]) for each in found["generalDiagnostics"]]
    assert_only_wrong_lines(errors)
