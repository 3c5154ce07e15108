"""An agent's VM, and the tools that come with it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import Field

from perdure.definitions.actions import Tool
from perdure.definitions.egress import Allow
from perdure.definitions.options import (
    Duration,
    at_least,
    by_text,
    check_name,
    listed,
    names,
    of_type,
    seconds,
    text,
)
from perdure.errors import DefinitionError

_IN_REGISTRY = re.compile(
    r"(([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-fA-F:]+\])(:[0-9]+)?/)?"
    r"[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?",
    re.ASCII,
)
_IN_ARCHIVE = re.compile(r"(oci|docker)-archive:[^:\0]+(:[^\0]+)?")
_LONGEST_IMAGE = 1000


@dataclass(frozen=True)
class Sandbox:
    """A Linux VM for an agent, which gets the tools `shell`, `read_file` and `write_file`.

    - `name`: agents that give the same name share one VM, and take turns. Without it, the agent has its
      own.
    - `memory_mib`, `disk_mib`, `cpus`: the VM's size. It needs at least 128 MiB of memory and 256 MiB of
      disk.
    - `image`: an OCI image to use in place of Debian, as `"registry.example/team/dev:1"`,
      `"oci-archive:PATH"` or `"docker-archive:PATH"`. A run keeps the digest that it had when the run began.
    - `files`: files, folders and git repositories on the app's machine, by their paths under /workspace, as
      in `{"repo": "./repo"}`. They are read when the run begins. What git ignores is left out.
    - `packages`, `pip`: Debian packages and Python requirements to install. They don't go with `image`.
    - `warmup`: a command that is run once, with no network, in the template that VMs are cloned from.
    - `allow`: the hosts that it may reach, as names or as `Allow` rules. By default, none.
    - `timeout`: seconds or a `timedelta` for each command.
    - `output_limit`: how many bytes of a command's output are kept.
    """

    name: str | None = None
    _: KW_ONLY
    memory_mib: int = 256
    disk_mib: int = 1024
    cpus: int = 1
    image: str | None = None
    files: Mapping[str, str | os.PathLike[str]] | None = field(default=None, hash=False)
    packages: Sequence[str] = ()
    pip: Sequence[str] = ()
    warmup: str | None = None
    allow: Sequence[str | Allow] = ()
    timeout: Duration = 120
    output_limit: int = 65_536

    def __post_init__(self) -> None:
        for option in ("packages", "pip", "allow"):
            given = getattr(self, option)
            object.__setattr__(
                self, option, tuple(listed(given, f"Sandbox: {option}", f"a list, such as [{given!r}]"))
            )
        files = by_text(self.files, str | os.PathLike, "Sandbox: files", "paths, such as {'repo': './repo'}")
        object.__setattr__(self, "files", files or None)
        self.spec()

    def spec(self) -> dict[str, Any]:
        """Check the settings, and return them as the plain data that is stored in a plan."""
        if self.name is not None:
            check_name(self.name, "a sandbox")
        rules = [Allow(rule) if isinstance(rule, str) else rule for rule in self.allow]
        for rule in rules:
            of_type(rule, Allow, "Sandbox: allow", "a list of hosts and Allow rules")
        return {
            "memory_mib": at_least(self.memory_mib, 128, "Sandbox: memory_mib"),
            "disk_mib": at_least(self.disk_mib, 256, "Sandbox: disk_mib"),
            "cpus": at_least(self.cpus, 1, "Sandbox: cpus"),
            "packages": names(self.packages, "Sandbox: packages"),
            "pip": names(self.pip, "Sandbox: pip"),
            "warmup": text(self.warmup, "Sandbox: warmup"),
            "allow": [rule.spec() for rule in rules],
            "timeout": seconds(self.timeout, "Sandbox: timeout"),
            "output_limit": at_least(self.output_limit, 1, "Sandbox: output_limit"),
            # Left out unless given, so that the plans of other pipelines stay as they were.
            **({} if self.image is None else {"image": self._checked_image()}),
            **({"files": _checked_files(self.files)} if self.files else {}),
        }

    def _checked_image(self) -> str:
        image = of_type(self.image, str, "Sandbox: image", "text") or ""
        if len(image) > _LONGEST_IMAGE or not (_IN_ARCHIVE.fullmatch(image) or _is_in_registry(image)):
            # The text is not repeated, since it may be wrong for holding a password.
            raise DefinitionError(
                "Sandbox: image takes a reference such as 'registry.example/team/dev:1', with a tag or a "
                "digest and no scheme or password, or else 'oci-archive:PATH' or 'docker-archive:PATH'."
            )
        if self.packages or self.pip:
            raise DefinitionError(
                "Sandbox: packages and pip add to the default image, and don't go with image. "
                "Install them in your image."
            )
        return image


def _is_in_registry(image: str) -> bool:
    return bool(_IN_REGISTRY.fullmatch(image)) and not image.endswith(".tar")


def _checked_files(files: Mapping[str, str | os.PathLike[str]]) -> dict[str, str]:
    checked: dict[str, str] = {}
    for name, given in files.items():
        target, source = PurePosixPath(name), os.fsdecode(given)
        if not name or "\0" in name or target.is_absolute() or ".." in target.parts:
            raise DefinitionError(
                f"Sandbox: files can't put anything at {name!r:.200}. Give a path relative to /workspace, "
                "with no '..', or '.' for /workspace itself."
            )
        if not source or "\0" in source:
            raise DefinitionError(
                f"Sandbox: files needs a path to copy to {name!r:.200}, not {source!r:.200}."
            )
        if str(target) in checked:
            raise DefinitionError(f"Sandbox: files names {str(target)!r:.200} twice.")
        checked[str(target)] = source
    return checked


_Text = Annotated[str, Field(min_length=1)]


# Models are shown these signatures and docstrings. The functions are never called..
def shell(command: _Text) -> None:
    """Run a shell command in your Linux VM, in /workspace. Files and background processes last."""


def read_file(path: _Text) -> None:
    """Read a text file in your VM. A relative path is under /workspace."""


def write_file(path: _Text, content: str) -> None:
    """Write a text file in your VM, making its folders. A relative path is under /workspace."""


SANDBOX_TOOLS = {each.__name__: Tool(each, "idempotent", {}) for each in (shell, read_file, write_file)}
