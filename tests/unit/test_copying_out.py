"""A copy out of a VM stays in its destination and within its limit, whatever the guest sends."""

import json
import os

import pytest

from perdure.client.looking import copying, trees
from perdure.errors import InvalidInput, NotFound, PerdureError


def record(kind, path="", data=b"", **more):
    return json.dumps({"kind": kind, "path": path, "size": len(data), **more}).encode() + b"\n" + data


class Guest:
    """Stands in for a session, and for the stream that it opens."""

    def __init__(self, pieces):
        self.pieces = iter(pieces)

    async def stream(self, *arguments):
        return self

    async def read(self):
        return next(self.pieces, b"")


async def copy(tmp_path, *pieces):
    return await copying.write(trees.read(Guest(pieces), "x", content=True), "x", tmp_path / "x", 100, 1)


ROOT, DATA = record("folder"), record("data", data=b"x" * 60)


@pytest.mark.parametrize(
    "pieces",
    [
        [ROOT, record("file", "../../escaped")],
        [ROOT, record("file", "/escaped")],
        [ROOT, record("file", "a\0b")],
        [ROOT, record("link", "up", text="../.."), record("file", "up/escaped")],
        [ROOT, record("link", "same", text="."), record("file", "same/file")],
        [ROOT, record("file", "twice"), record("link", "twice", text="other")],
        [ROOT, record("file", "said to be empty"), DATA, DATA],
        [ROOT, record("file", "large", size=101)],
        [ROOT, DATA],
        [record("file"), record("data", size=10)],
        [record("link", text="/etc/passwd")],
        [b"not JSON\n"],
        [b"no end of line"],
    ],
)
async def test_a_bad_stream_is_refused_and_leaves_nothing(tmp_path, pieces):
    with pytest.raises(PerdureError):
        await copy(tmp_path, *pieces)
    assert os.listdir(tmp_path) == []


async def test_links_that_could_lead_out_and_special_modes_are_dropped(tmp_path):
    targets = {"absolute": "/etc", "high": "../..", "through": "top/..", "top": "..", "near": "../run"}
    links = [record("link", f"sub/{name}", text=target) for name, target in targets.items()]
    copied = await copy(
        tmp_path, ROOT, record("file", "run", mode=0o6755), DATA, record("folder", "sub"), *links
    )
    assert set(copied.skipped) == {"sub/absolute", "sub/high", "sub/through"}
    assert (tmp_path / "x/sub/near").read_bytes() == b"x" * 60
    assert (tmp_path / "x/run").stat().st_mode & 0o7700 == 0o700


async def test_endless_files_and_a_missing_path_get_their_own_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "MOST_ENTRIES", 5)
    with pytest.raises(InvalidInput, match="more than 5 files"):
        await copy(tmp_path, ROOT, *(record("file", str(number)) for number in range(9)))
    with pytest.raises(NotFound, match="has no x"):
        await copy(tmp_path)
