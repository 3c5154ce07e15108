"""What must be known of a git repository to copy it into a sandbox: what it ignores, and its credentials."""

import os
import re
import subprocess
from pathlib import Path

from perdure.errors import InvalidInput, SetupError

_LOGIN = re.compile(rb"(https?://)[^/\s]*@", re.IGNORECASE)
_SECRET_SETTING = re.compile(
    rb"credential\..*|.*\.(extraheader|cookiefile|password|passwd|smtppass|pass|[a-z-]*token|secret)"
)
_ESCAPES = {b"\\": b"\\\\", b'"': b'\\"', b"\n": b"\\n"}


def ignored(folder: Path, root: Path) -> set[Path]:
    """Return the untracked paths that git ignores, if `folder` is the top of a repository.

    `root` is all that is being copied. A repository whose history lies outside it is refused.
    """
    link = folder / ".git"
    if not os.path.lexists(link):
        return set()
    history = link
    if link.is_symlink() or link.is_file():
        named = link.readlink() if link.is_symlink() else _named_in(link)
        history = (folder / named).resolve()
        if named.is_absolute() or not history.is_relative_to(root):
            raise InvalidInput(
                f"{folder} is a linked worktree or a submodule, and its history lies elsewhere. Give a clone."
            )
    if (history / "objects/info/alternates").exists():
        raise InvalidInput(
            f"{folder} borrows another repository's objects. Give a clone made with --dissociate."
        )
    # With both folders named, git does not mind who owns them.
    listing = _git(
        folder,
        *(f"--git-dir={history}", f"--work-tree={folder}", "-c", "core.fsmonitor=false"),
        *("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"),
    )
    return {folder / os.fsdecode(name) for name in listing.split(b"\0") if name}


def may_hold_credentials(path: Path) -> bool:
    """Whether a file is a repository's configuration, or one of its records that quote addresses."""
    within = path.parts[path.parts.index(".git") + 1 :] if ".git" in path.parts else ()
    return "logs" in within or "FETCH_HEAD" in within or _is_configuration(path)


def without_credentials(path: Path) -> bytes:
    """Return such a file's content, less its secret settings and the logins in its addresses."""
    content = path.read_bytes()
    if _is_configuration(path):
        listing = _git(path.parent, "config", f"--file={path}", "--no-includes", "--list", "-z")
        settings = [each.partition(b"\n") for each in listing.split(b"\0") if each]
        kept = [each for each in settings if not _SECRET_SETTING.fullmatch(each[0])]
        if kept != settings:
            content = b"".join(_setting(*each) for each in kept)
    return _LOGIN.sub(rb"\1", content)


def _is_configuration(path: Path) -> bool:
    """A branch may be called "config" too, so this looks at what else is in the folder."""
    if path.name not in ("config", "config.worktree") or not (path.parent / "HEAD").is_file():
        return False
    return (path.parent / "objects").is_dir() or (path.parent / "commondir").is_file()


def _setting(key: bytes, has_value: bytes, value: bytes) -> bytes:
    section, _, rest = key.partition(b".")
    subsection, dot, name = rest.rpartition(b".")
    heading = section + b" " + _quoted(subsection) if dot else section
    return b"[%b]\n\t%b\n" % (heading, name + b" = " + _quoted(value) if has_value else name)


def _quoted(text: bytes) -> bytes:
    return b'"%b"' % re.sub(rb'[\\"\n]', lambda found: _ESCAPES[found[0]], text)


def _named_in(link: Path) -> Path:
    return Path(os.fsdecode(link.read_bytes().removeprefix(b"gitdir:").strip()))


def _git(folder: Path, *arguments: str) -> bytes:
    # A worker that a git hook started has variables that point at another repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        # Not in the repository, where git would look for one and refuse another user's.
        ran = subprocess.run(["git", *arguments], cwd="/", env=environment, capture_output=True, check=False)
    except FileNotFoundError:
        raise SetupError(f"Copying the repository {folder} needs git on the worker.") from None
    if ran.returncode:
        raise InvalidInput(f"git can't read {folder}: {ran.stderr[-500:].decode(errors='replace').strip()}")
    return ran.stdout
