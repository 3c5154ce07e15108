"""An agent's VM, and the tools that come with it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from pydantic import Field

from perdure.definitions.actions import Tool
from perdure.definitions.egress import Allow
from perdure.definitions.options import Duration, at_least, check_name, listed, names, of_type, seconds, text


@dataclass(frozen=True)
class Sandbox:
    """A Linux VM for an agent, which gets the tools `shell`, `read_file` and `write_file`.

    - `name`: agents that give the same name share one VM, and take turns. Without it, the agent has its
      own.
    - `memory_mib`, `disk_mib`, `cpus`: the VM's size. It needs at least 128 MiB of memory and 256 MiB of
      disk.
    - `packages`, `pip`: Debian packages and Python requirements to install in its image.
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
        }


_Text = Annotated[str, Field(min_length=1)]


# Models are shown these signatures and docstrings. The functions are never called..
def shell(command: _Text) -> None:
    """Run a shell command in your Linux VM, in /workspace. Files and background processes last."""


def read_file(path: _Text) -> None:
    """Read a text file in your VM. A relative path is under /workspace."""


def write_file(path: _Text, content: str) -> None:
    """Write a text file in your VM, making its folders. A relative path is under /workspace."""


SANDBOX_TOOLS = {each.__name__: Tool(each, "idempotent", {}) for each in (shell, read_file, write_file)}
