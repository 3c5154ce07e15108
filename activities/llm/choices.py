"""Which of an agent's models its next call goes to."""

import os
from dataclasses import dataclass, replace

from perdure.activities.core.context import ActivityContext
from perdure.context.conversation import Conversation
from perdure.definitions import Agent, Model
from perdure.messages.models import VARIABLES, Api, Form
from perdure.settings import Settings
from perdure.store.ledger import kinds
from perdure.store.ledger.entries import Stream


@dataclass(frozen=True)
class Choice:
    """A model with its defaults filled in, its place in the agent's list, and what its server has refused."""

    model: Model
    name: str | None
    api: Api
    index: int = 0
    avoids: tuple[Form, ...] = ()

    @property
    def key_variable(self) -> str:
        return self.model.api_key_env or VARIABLES[self.api][0]

    @property
    def base_url(self) -> str | None:
        # Read at each call, so that an address which is set after start-up is used.
        return self.model.base_url or os.environ.get(VARIABLES[self.api][1]) or None

    def is_model_of(self, context: kinds.Rebuild) -> bool:
        """Whether the context was built for this model. One from release 0.1.0 does not name its model."""
        return (context.choice, context.api) == (self.index, self.api) and context.model in ("", self.name)


def resolved(settings: Settings, model: Model, index: int = 0) -> Choice:
    return Choice(model, model.name or settings.model, model.api or settings.model_api, index)


def at(ctx: ActivityContext, agent: Agent, index: int) -> Choice:
    """Return the model at this place in the list, or the first if a deploy has shortened the list."""
    index = index if index < len(agent.models) else 0
    return resolved(ctx.runtime.settings, agent.models[index], index)


def following(
    ctx: ActivityContext, agent: Agent, sent: Conversation | None, error: kinds.ModelError | None = None
) -> Choice:
    """Return the choice for the call after `sent`, which may have ended in `error`.

    An agent stays with a fallback, so that a model which is down does not delay every turn. After a retry or
    a rollback of the run, it starts again from its first model.
    """
    if error and error.fallback is not None:
        return at(ctx, agent, error.fallback)
    context = sent.rebuild.facts if sent and sent.rebuild.seq > ctx.retried_at else None
    choice = at(ctx, agent, context.choice if context else 0)
    avoids = context.avoids if context and choice.is_model_of(context) else []
    return replace(choice, avoids=(*avoids, error.avoid) if error and error.avoid else tuple(avoids))


def untried(ctx: ActivityContext, agent: Agent, choice: Choice, stream: Stream) -> list[int]:
    """Return the places of the other models that have not yet failed in this turn."""
    errors = [each.facts for each in stream.all(kinds.ModelError, after=ctx.retried_at)]
    failed = {choice.index, *(each.choice for each in errors if each.fallback is not None)}
    return [index for index in range(len(agent.models)) if index not in failed]
