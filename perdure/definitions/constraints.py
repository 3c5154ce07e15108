"""Rules that stay in an agent's context, word for word, for as long as they are active."""

from collections.abc import Mapping, Sequence
from typing import Any

from blake3 import blake3

from perdure.definitions.agents import Agent
from perdure.definitions.decorated import Action, Target, unwrapped
from perdure.definitions.functions import Function
from perdure.definitions.options import check_name, listed, of_type
from perdure.definitions.sandboxes import SANDBOX_TOOLS
from perdure.errors import DefinitionError


class Constraint:
    """A rule that stays in agents' prompts word for word, and that can also block calls.

    - `text`: the rule, as agents are shown it.
    - `id`: the name by which a person waives it. By default it is derived from the text.
    - `agent`: the name of the one agent that it applies to. By default it applies to all.
    - `allows`: a predicate that takes a call's arguments by name. If it returns false, the call is blocked.
    - `tools`: the tools and steps whose calls `allows` tests, or their names. By default, all that have its
      parameters.
    """

    def __init__(
        self,
        text: str,
        *,
        id: str | None = None,
        agent: str | None = None,
        allows: Target | None = None,
        tools: Sequence[Action | str] = (),
    ) -> None:
        if not isinstance(text, str) or not text.strip():
            raise DefinitionError(f"A constraint needs its text, not {text!r}.")
        self.text = text
        # The default id comes from the text and not from the place in the list. Otherwise a deploy that
        # reordered the list would attach a predicate to another rule.
        derived = "c-" + blake3(f"{agent}:{text}".encode(errors="replace")).hexdigest(3)
        self.id = check_name(id or derived, "a constraint")
        self.agent = of_type(agent, str | None, f"The constraint {text!r}: agent", "an agent's name")
        self.allows = Function(allows, f"The constraint {text!r}: allows") if allows is not None else None
        self.tools = [unwrapped(each) for each in listed(tools, f"The constraint {text!r}: tools")]
        if self.tools and not self.allows:
            raise DefinitionError(f"The constraint {text!r} lists tools but has no allows= to put to them.")
        for action in self.tools:
            if isinstance(action, str):
                continue
            if not isinstance(action, Action):
                raise DefinitionError(
                    f"The constraint {text!r}: tools takes tools and steps, not {action!r}."
                )
            assert self.allows
            self.allows.limit_to(action.function.offers)

    def covers(self, action: Action, agent: str | None) -> bool:
        """Return whether `allows` tests the calls of `action` that `agent` makes. A step has no agent."""
        if self.allows is None or self.agent not in (None, agent):
            return False
        if self.tools:
            return any(
                action.name == each if isinstance(each, str) else action.is_from(each) for each in self.tools
            )
        return self.allows.types.keys() - self.allows.defaults.keys() <= set(action.function.offers)


def by_id(given: Sequence[str | Constraint], code: Mapping[str, Any], label: str) -> dict[str, Constraint]:
    """Check a pipeline's constraints against its steps, which are in `code`, and return them by id."""
    if isinstance(given, str):
        raise DefinitionError(f"{label}: constraints takes a list, such as [{given!r}].")
    actions: list[tuple[Action, str | None]] = [(s, None) for s in code.values() if isinstance(s, Action)]
    for agent in code.values():
        if isinstance(agent, Agent):
            tools = [*agent.tools.values(), *(SANDBOX_TOOLS.values() if agent.sandbox else ())]
            actions += [(tool, agent.name) for tool in tools]
    found: dict[str, Constraint] = {}
    for each in listed(given, f"{label}: constraints"):
        rule = each if isinstance(each, Constraint) else Constraint(each)
        if found.setdefault(rule.id, rule) is not rule:
            raise DefinitionError(f"{label} has the constraint {rule.text!r}, or its id, twice. Drop one.")
        if rule.agent is not None and not isinstance(code.get(rule.agent), Agent):
            raise DefinitionError(
                f"{label}: the constraint {rule.text!r} is for {rule.agent!r}, no agent of it."
            )
        bound = [
            each for each in code.values() if isinstance(each, Agent) and rule.agent in (None, each.name)
        ]
        if any(each.has_unknown_tools for each in bound):
            continue
        if unknown := {name for name in rule.tools if isinstance(name, str)} - {a.name for a, _ in actions}:
            raise DefinitionError(
                f"{label}: the constraint {rule.text!r} names {min(unknown)!r}, no tool of it."
            )
        if rule.allows and not any(rule.covers(*pair) for pair in actions):
            raise DefinitionError(
                f"{label}: the constraint {rule.text!r} would guard nothing, because no tool or step takes "
                f"{', '.join(rule.allows.types)}. Name the predicate's parameters after a tool's."
            )
    return found
