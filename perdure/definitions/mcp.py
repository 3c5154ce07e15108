"""An MCP server, as a source of an agent's tools."""

import importlib.util
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from perdure.definitions.actions import Target, Tool
from perdure.definitions.agents import Builtin
from perdure.definitions.options import by_text, check_name, names, of_type, text
from perdure.errors import DefinitionError, PerdureError, SetupError
from perdure.messages.plan import Effect


def require_sdk() -> None:
    """Raise `SetupError` unless the optional MCP SDK is installed."""
    if importlib.util.find_spec("mcp") is None:
        raise SetupError("MCP servers need the MCP SDK. Install it with `pip install 'mcp>=2.4'`.")


def check_url(url: str, error: type[PerdureError]) -> str:
    """Return a server's URL, or raise `error`. It may hold no password, because messages show it."""
    try:
        parts = urlsplit(url)
        fits = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        fits = False
    if not fits or "@" in parts.netloc or not re.fullmatch(r"[!-~]{1,2000}", url):
        raise error(
            "An MCP server's URL is http:// or https://, a host and a path, with no user or password."
        )
    return url


class Mcp(Builtin):
    """The tools of an MCP server. List it in an agent's `tools`, and the model sees each as `NAME_TOOL`.

    Give either `url` or `command`.

    - `url`: the address of a streamable HTTP server.
    - `token`: the name of the tenant's secret to send as a bearer token. Without it, the tenant's OAuth
      consent is used.
    - `command`, `cwd`, `env`: how to start a server that speaks over standard input and output.
    - `secrets`: more variables for that command's environment, each mapped to the name of a tenant's
      secret.
    - `only`: the tools to offer, by the server's names for them. By default, all.
    - `effect`, and other options of `tool` such as `approval`: these apply to every tool of the server.
    - `tools`: options for single tools, by the server's names for them, as in `{"search": {"effect":
      "read"}}`.
    """

    def __init__(
        self,
        name: str,
        *,
        url: str | None = None,
        token: str | None = None,
        command: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        secrets: Mapping[str, str] | None = None,
        cwd: str | Path | None = None,
        only: Sequence[str] | None = None,
        effect: Effect = "once",
        tools: Mapping[str, Mapping[str, Any]] | None = None,
        **options: Any,
    ) -> None:
        require_sdk()
        self.name = check_name(name, "an MCP server")
        self.label = f"The MCP server {name!r}"
        text(url, f"{self.label}: url")
        text(token, f"{self.label}: token")
        if (url is None) == (not command):
            raise DefinitionError(f"{self.label} takes either url= or command=.")
        if url and (env or secrets or cwd):
            raise DefinitionError(
                f"{self.label}: env, secrets and cwd are for a command. A url takes token=."
            )
        if command and token:
            raise DefinitionError(f"{self.label}: token is for a url. A command takes secrets=.")
        self.url = None if url is None else check_url(url, DefinitionError)
        self.token = token
        self.command = names(command or (), f"{self.label}: command")
        self.env = by_text(env, str, f"{self.label}: env", "text")
        self.secrets = by_text(secrets, str, f"{self.label}: secrets", "the names of secrets")
        self.cwd = of_type(cwd, str | os.PathLike | None, f"{self.label}: cwd", "a folder")
        tools = by_text(tools, Mapping, f"{self.label}: tools", "dicts of options")
        self.only = None if only is None else names(only, f"{self.label}: only")
        self._shared = {"effect": effect, **options}
        self._own = {tool: dict(given) for tool, given in tools.items()}
        # Mistakes in the options show now, not when a run first reaches the server.
        for tool in ("", *self._own):
            self.tool(tool, _any_arguments)

    @property
    def named(self) -> set[str]:
        """The tools that `only` and `tools` name, which the server must therefore have."""
        return {*self._own, *(self.only or ())}

    @property
    def shown_url(self) -> str:
        """The URL for messages. The query is left out, because some servers take a key there."""
        return (self.url or "").partition("?")[0]

    def options(self, tool: str) -> dict[str, Any]:
        """Return the `@tool` options for one of the server's tools, with the name that the model sees."""
        shown = re.sub(r"[^A-Za-z0-9_-]", "_", f"{self.name}_{tool}")[:64]
        return {"name": shown} | self._shared | self._own.get(tool, {})

    def tool(self, name: str, target: Target) -> Tool:
        """Return a `Tool` that calls `target`, with the options for the server's tool `name`."""
        options: Any = self.options(name)
        return Tool(target, options.pop("effect"), options)


def _any_arguments(**arguments: Any) -> Any: ...
