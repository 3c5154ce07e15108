"""Adapters for other agent frameworks. Each hands its framework's model and tool calls to a `Lane`.

`interface.py` says what an adapter is, and `activities/hosted` answers the calls.
"""

import re
from dataclasses import dataclass
from importlib import import_module, metadata
from typing import Any, cast

from perdure.errors import DefinitionError
from perdure.frameworks.interface import Adapter


@dataclass(frozen=True)
class _Framework:
    adapter: str
    distribution: str
    # The first version that works, and the first that is not known to. pyproject.toml has the same.
    first: tuple[int, ...]
    beyond: tuple[int, ...]

    @property
    def requirement(self) -> str:
        first, beyond = (".".join(map(str, each)) for each in (self.first, self.beyond))
        return f"{self.distribution}>={first},<{beyond}"


# By the package that an agent's class comes from.
FRAMEWORKS = {
    "pydantic_ai": _Framework("pydantic_ai", "pydantic-ai-slim", (2, 84), (3,)),
    "agents": _Framework("openai_agents", "openai-agents", (0, 30), (0, 31)),
    "langgraph": _Framework("langchain", "langchain", (1, 7, 1), (1, 8)),
}


def adapter_for(agent: Any, label: str) -> Adapter:
    """Return the adapter for an agent. Raises `DefinitionError` if its framework or version has none."""
    packages = [kind.__module__.partition(".")[0] for kind in type(agent).__mro__]
    framework = next((FRAMEWORKS[name] for name in packages if name in FRAMEWORKS), None)
    if framework is None:
        raise DefinitionError(
            f"{label} takes an agent of Pydantic AI, of the OpenAI Agents SDK, or from LangChain's "
            f"create_agent, not {type(agent).__name__}."
        )
    version = next((each.version for each in metadata.distributions(name=framework.distribution)), "")
    if not framework.first <= tuple(map(int, re.findall(r"\d+", version)[:3])) < framework.beyond:
        raise DefinitionError(
            f"{label} needs {framework.requirement}, but {version or 'none'} is "
            f"installed. Install Perdure with its `{framework.adapter.replace('_', '-')}` extra."
        )
    return cast(Adapter, import_module(f"{__name__}.{framework.adapter}"))
