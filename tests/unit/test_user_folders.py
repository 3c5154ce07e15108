"""The default folders are those in which released versions stored their data."""

import os
import subprocess
import sys

import pytest

SHOW = """
import sys, pydantic_settings
sys.platform = sys.argv[1]
from perdure.settings import Settings
print(Settings().home, Settings().cache, sep="\\n")
"""


@pytest.mark.parametrize("platform", ["linux", "darwin"])
@pytest.mark.parametrize(
    ("xdg", "home", "cache"),
    [
        ("", "{}/.local/share/perdure", "{}/.cache/perdure"),
        ("{}/xdg", "{}/xdg/perdure", "{}/xdg/perdure"),
        ("relative", "relative/perdure", "relative/perdure"),
    ],
)
def test_the_default_folders(tmp_path, platform, xdg, home, cache):
    env = dict.fromkeys(("XDG_DATA_HOME", "XDG_CACHE_HOME"), xdg.format(tmp_path))
    env |= {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    shown = subprocess.check_output([sys.executable, "-c", SHOW, platform], env=env, cwd=tmp_path, text=True)
    assert shown.splitlines() == [home.format(tmp_path), cache.format(tmp_path)]
