"""Memory that outlasts a run, and commitments. Both are listed among an agent's tools."""

import re
from dataclasses import dataclass

from perdure.definitions.agents import Builtin
from perdure.definitions.models import Model
from perdure.definitions.options import text
from perdure.errors import DefinitionError

MAX_RECALL = 50
SCOPE_FORM = "'/', or up to 8 names that each follow a slash, such as '/support/billing'"
_SCOPE = re.compile(r"/|(/[A-Za-z0-9_.-]{1,130}){1,8}")


def is_scope(text: object) -> bool:
    """Return whether `text` is a well-formed memory scope, such as `/support/billing`."""
    return isinstance(text, str) and bool(_SCOPE.fullmatch(text))


@dataclass(frozen=True, kw_only=True)
class Memory(Builtin):
    """Gives an agent records that last from one run to the next. List it in the agent's `tools`.

    The most relevant records are put in the agent's prompt, and it gets tools to manage them.

    - `scope`: the path under which it writes, such as `/support/billing`. By default its resident's name,
      or else its pipeline's.
    - `recall`: how many records are put in the prompt, from 0 to 50.
    - `user_field`: the field of the run's input that holds a user's own words.
    - `embeddings`: an embedding model, to search by meaning as well as by full text.
    """

    scope: str | None = None
    recall: int = 8
    user_field: str | None = None
    embeddings: Model | None = None

    def __post_init__(self) -> None:
        text(self.user_field, "Memory: user_field")
        if self.scope is not None and not is_scope(self.scope):
            raise DefinitionError(f"Memory: scope must be {SCOPE_FORM}, not {self.scope!r}.")
        if not isinstance(self.recall, int) or not 0 <= self.recall <= MAX_RECALL:
            raise DefinitionError(f"Memory: recall must be from 0 to {MAX_RECALL}, not {self.recall!r}.")
        if self.embeddings is not None and not (isinstance(self.embeddings, Model) and self.embeddings.name):
            raise DefinitionError('Memory: write embeddings=Model("the-embedding-model").')


@dataclass(frozen=True)
class Commitments(Builtin):
    """Lets a resident's agent set itself reminders, for a time or an event. List it in the agent's `tools`.

    It adds the tools `remind` and `cancel_reminder`. A reminder that comes due gives the resident a task.
    """
