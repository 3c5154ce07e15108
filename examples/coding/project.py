"""The repository that the agent mends: one function, and a test of it that fails."""

from pathlib import Path

from perdure.examples.coding.git_server import GitServer, git

TASK = "A test of this repository fails. Mend the code, commit the change, and push it to origin."

_FILES = {
    ".gitignore": "__pycache__\n",
    "prices.py": '''\
def tax(cents, percent):
    """The tax on a price, to the nearest cent."""
    return cents * percent // 100
''',
    "test_prices.py": """\
import unittest

from prices import tax


class Tax(unittest.TestCase):
    def test_it_rounds_down(self):
        self.assertEqual(tax(1001, 20), 200)

    def test_it_rounds_up(self):
        self.assertEqual(tax(1999, 20), 400)
""",
}


def create(folder: Path, server: GitServer) -> None:
    """Make a working copy in a new folder, and its origin on the server, under the folder's name."""
    folder.mkdir(parents=True)
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    for command in (
        ("init", "--initial-branch=main"),
        ("config", "user.name", "mini-swe-agent"),
        ("config", "user.email", "agent@example.com"),
        ("add", "."),
        ("commit", "--message=Work out the tax on a price"),
        ("remote", "add", "origin", f"http://{server.host}/{folder.name}.git"),
        ("clone", "--bare", ".", str(origin(folder, server).absolute())),
    ):
        git("-C", folder, *command)


def origin(folder: Path, server: GitServer) -> Path:
    return server.folder / f"{folder.name}.git"
