"""The base class of the steps that are written as `Kind(name, ...)`."""

from abc import ABC, abstractmethod

from perdure.definitions.options import check_name
from perdure.definitions.planner import Place, Planner
from perdure.errors import DefinitionError
from perdure.messages.plan import Node


class Named(ABC):
    """A step with a checked `name`, and a `label` such as `Each('lines')` for error messages."""

    def __init__(self, name: str) -> None:
        kind = type(self).__name__
        self.name = check_name(name, f"a step ({kind} takes its name first)")
        self.label = f"{kind}({name!r})"

    @abstractmethod
    def add_to_plan(self, planner: Planner, place: Place) -> Node:
        """Return this step's node of the plan. `Plannable` says how to write this method."""

    def __repr__(self) -> str:
        return self.label

    def _one_of(self, value: str, option: str, *allowed: str) -> str:
        if value not in allowed:
            raise DefinitionError(f"{self.label}: {option} must be {' or '.join(map(repr, allowed))}.")
        return value
