"""Searches memory by meaning. Records are embedded along with the next query that could find them."""

import openai
from temporalio.exceptions import ApplicationError

from perdure.activities.core.context import ActivityContext
from perdure.activities.llm import choices, requesting
from perdure.activities.llm.providers import posting
from perdure.activities.llm.providers.failures import ProviderError
from perdure.definitions import Model
from perdure.definitions.options import seconds
from perdure.logs import logger
from perdure.store.memory import memories, memory_search
from perdure.store.memory.memories import Record

_BATCH = 127
_TIMEOUT_SECONDS = 30.0


class NoEmbeddings(Exception):
    """Embeddings are unavailable, so recall uses words alone. The message is safe for the ledger."""


async def nearest(ctx: ActivityContext, model: Model, scope: str, query: str, most: int) -> list[Record]:
    """The records closest in meaning to `query`. Raises `NoEmbeddings` if they can't be searched so."""
    assert model.name
    async with ctx.ledger.session() as connection:
        if not await memory_search.has_vectors(connection):
            raise NoEmbeddings("PostgreSQL lacks pgvector")
        pending = await memory_search.unembedded(connection, scope, model.name, _BATCH)
    texts = [
        query[: memory_search.QUERY_CHARACTERS],
        *(f"{each.subject or ''} {each.text}" for each in pending),
    ]
    wanted, *vectors = await _embed(ctx, model, texts)
    async with ctx.ledger.session() as connection:
        if pending:
            made = {each.id: vector for each, vector in zip(pending, vectors, strict=True)}
            await memory_search.save_embeddings(connection, model.name, made)
        return await memory_search.by_meaning(connection, scope, model.name, wanted, most)


async def _embed(ctx: ActivityContext, model: Model, texts: list[str]) -> list[list[float]]:
    try:
        # Embeddings have one API here, whichever the agents use.
        choice = choices.Choice(model, model.name, "chat")
        headers = posting.openai_headers(choice.base_url, await requesting.key_for(ctx, choice))
        client = posting.openai_client(ctx.runtime.model_clients, choice.base_url)
        answer = await client.embeddings.create(
            model=model.name or "",
            input=[memories.one_line(text).encode(errors="replace").decode() for text in texts],
            encoding_format="float",
            extra_headers=headers | dict(model.headers),
            extra_body=dict(model.params),
            timeout=min(seconds(model.timeout, "timeout") or _TIMEOUT_SECONDS, _TIMEOUT_SECONDS),
        )
        vectors = [each.embedding for each in sorted(answer.data, key=lambda each: each.index)]
        if len(vectors) != len(texts) or not all(map(memory_search.is_usable, vectors)):
            raise ValueError
    except (openai.OpenAIError, ProviderError, ApplicationError) as error:
        why = f"the embedding model failed with {type(error).__name__}"
    except (ValueError, TypeError, AttributeError):
        why = "the embedding model's reply is unusable"
    else:
        return vectors
    logger.warning("Recall in the run %r is by words alone: %s", ctx.run.id, why)
    raise NoEmbeddings(why)
