"""What `Sandbox(image=, files=)` accepts, and what is packed."""

import os
import subprocess

import pytest

from perdure import Agent, DefinitionError, InvalidInput, Pipeline, Sandbox
from perdure.activities.runs import packing
from perdure.vmhost.images import references
from tests.images import git, repository

DIGEST = "sha256:" + "a" * 64


def copy(files, to):
    archive = b"".join(packing.pieces(packing.listing({k: str(v) for k, v in files.items()}, 1024), 1000))
    to.mkdir()
    subprocess.run(["tar", "-xpC", to], input=archive, check=True)
    return archive


def test_a_plan_with_neither_is_as_it_was():
    plan = Pipeline("p", steps=[Agent("a", sandbox=Sandbox(files={}))]).plan
    assert list(plan.sandboxes["a"].spec) == [
        *("memory_mib", "disk_mib", "cpus", "packages", "pip", "warmup", "allow", "timeout", "output_limit")
    ]
    assert len({Sandbox(), Sandbox(files={}), Sandbox(files={"a": "b"})}) == 2


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"image": each}
            for each in ("", "https://r.example/a", "u:p@r.example/a", "-x", "A", "a@sha256:1", 3)
        ),
        *({"image": each} for each in ("./image.tar", "image.tar", "oci-archive:", "oci:./layout", "a\n")),
        {"image": "alpine", "packages": ["git"]},
        {"image": "alpine", "pip": ["six"]},
        *({"files": {name: "."}} for name in ("", "/etc", "..", "a/../../b", "a\0")),
        *({"files": each} for each in ("./repo", ["./repo"], {"a": ""}, {"a": 3}, {"a": "x", "./a/": "y"})),
    ],
    ids=repr,
)
def test_bad_settings_are_refused(options):
    with pytest.raises(DefinitionError, match="Sandbox: "):
        Sandbox(**options)


@pytest.mark.parametrize(
    ("image", "repository", "loopback"),
    [
        ("alpine", "alpine", False),
        ("localhost:1", "localhost", False),
        ("localhost:5000/a:1", "localhost:5000/a", True),
        (f"127.0.0.1:5000/a/b:1@{DIGEST}", "127.0.0.1:5000/a/b", True),
        ("[::1]:5000/a", "[::1]:5000/a", True),
        ("127.0.0.1.example/a", "127.0.0.1.example/a", False),
    ],
)
def test_a_reference_is_fetched_by_digest_and_only_loopback_may_skip_tls(image, repository, loopback):
    assert Sandbox(image=image).spec()["image"] == image
    assert references.by_digest(image, DIGEST) == f"docker://{repository}@{DIGEST}"
    assert references.is_loopback(image) is loopback


def test_a_repository_arrives_whole_but_for_what_it_ignores(tmp_path):
    inner = repository(tmp_path / "inner", **{".gitignore": "*.o\n"})
    repo = repository(tmp_path / "repo", **{"kept.log": "tracked", "edited": "a"})
    git(repo, "submodule", "-q", "add", inner, "sub")
    git(repo, "branch", "config")
    (repo / ".gitignore").write_text("*.log\n.env\nbuild/\n")
    for name in ("build", "empty"):
        (repo / name).mkdir()
    for name in ("edited", "new", ".env", "debug.log", "build/out", "sub/a.o"):
        (repo / name).write_text("b")
    os.mkfifo(repo / "pipe")
    copy({"repo": repo, "repo/build/wanted": repo / "build/out"}, tmp_path / "to")
    to = tmp_path / "to/repo"
    assert git(to, "status", "--short") == git(repo, "status", "--short")
    assert sorted(os.listdir(to)) == [
        ".git",
        ".gitignore",
        ".gitmodules",
        "build",
        "edited",
        "empty",
        "kept.log",
        "new",
        "sub",
    ]
    assert (os.listdir(to / "build"), sorted(os.listdir(to / "sub"))) == (["wanted"], [".git", ".gitignore"])
    git(to, "fsck")


def test_credentials_stay_behind(tmp_path):
    repo = repository(tmp_path / "repo", file="a")
    settings = {
        "remote.origin.url": "https://ana:SECRET@git.example/a.git",
        "remote.ssh.url": "ssh://git@git.example/a.git",
        "http.https://git.example/.extraHeader": "Authorization: SECRET",
        "credential.helper": "!echo password=SECRET",
        "url.https://SECRET@git.example/.insteadOf": "short:",
        "alias.odd": 'a "b" \\ ; #\n\tc',
    }
    for name, value in settings.items():
        git(repo, "config", name, value)
    git(repo, "update-ref", "-m", "pull https://SECRET@git.example/a.git", "refs/heads/other", "HEAD")
    assert b"SECRET" not in copy({".": repo}, tmp_path / "to")
    assert git(tmp_path / "to", "config", "remote.origin.url") == "https://git.example/a.git\n"
    for name in ("remote.ssh.url", "alias.odd"):
        assert git(tmp_path / "to", "config", name) == f"{settings[name]}\n"
    assert "SECRET" in (repo / ".git/config").read_text()


def test_what_would_not_work_in_a_guest_is_refused(tmp_path, monkeypatch):
    repo = repository(tmp_path / "repo", file="a")
    git(repo, "worktree", "add", "-q", tmp_path / "linked")
    git(tmp_path, "clone", "-q", "--shared", repo, "borrowing")
    (repo / "link").symlink_to("/etc")
    for name, size in (("large", 2**30 + 1), ("medium", 2**28)):
        with (tmp_path / name).open("wb") as file:
            file.truncate(size)
    monkeypatch.chdir(tmp_path)
    for files, why in [
        ({"a": "linked"}, "linked worktree"),
        ({"a": "borrowing"}, "--dissociate"),
        ({"a": "repo", "a/link/x": "repo/file"}, "under a file or a link"),
        ({".": "repo/file"}, "needs a name"),
        ({"a": "large"}, "past the limit"),
        ({"a": "medium"}, "Raise disk_mib"),
    ]:
        with pytest.raises(InvalidInput, match=why):
            packing.listing(files, 256)


def test_a_file_that_changes_meanwhile_is_not_half_copied(tmp_path):
    (tmp_path / "file").write_text("long enough")
    found = packing.listing({"a": str(tmp_path)}, 256)
    (tmp_path / "file").write_text("short")
    with pytest.raises(InvalidInput, match="changed while it was being read"):
        list(packing.pieces(found, 1000))
