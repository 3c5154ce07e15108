"""Searches memory by words and by embeddings. The work is bounded, however many records there are."""

import math
from collections import defaultdict
from collections.abc import Sequence

from perdure.store.database import Connection
from perdure.store.memory import memories
from perdure.store.memory.memories import VALID, Record

# A search uses only the query's first characters and each word's newest records (its postings), and scores
# only the best candidates among those.
QUERY_CHARACTERS = 2000
_POSTINGS = 500
_CANDIDATES = 300
# The usual constant of reciprocal rank fusion.
_FUSION = 60

# A word's weight is its inverse frequency. Where its list was cut short, its frequency is estimated
# from how far back the list reached.
_BY_WORDS = f"""JOIN (
    WITH lists AS MATERIALIZED (
        SELECT word, ARRAY(
            SELECT number FROM memory_terms t
            WHERE t.tenant = current_tenant() AND t.scope = place AND t.term = word
            ORDER BY number DESC LIMIT {_POSTINGS}) AS numbers
        FROM unnest(memory_words($2)) word, unnest($1::text[]) place
    ), span AS (
        SELECT max(numbers[1]) AS newest, greatest(1, max(numbers[1]) - (
            SELECT min(number) FROM memories WHERE tenant = current_tenant()) + 1)::float AS length
        FROM lists
    ), weights AS MATERIALIZED (
        SELECT word, ln(1 + length / sum(CASE WHEN cardinality(numbers) < {_POSTINGS}
            THEN cardinality(numbers)
            ELSE {_POSTINGS} * length / (newest - numbers[{_POSTINGS}] + 1) END)) AS weight
        FROM lists, span WHERE numbers <> '{{}}' GROUP BY word, length
    ), candidates AS (
        SELECT number FROM lists JOIN weights USING (word), unnest(numbers) number
        GROUP BY number ORDER BY sum(weight) DESC, number DESC LIMIT {_CANDIDATES}
    )
    SELECT c.number, score FROM candidates c, LATERAL (
        SELECT (SELECT sum(weight) FROM weights WHERE word = ANY(m.terms))
            / (1 + cardinality(m.terms) / 200.0) AS score
        FROM memories m WHERE m.number = c.number AND m.tier <> 'commitment' AND {VALID} OFFSET 0) scored
    ORDER BY score DESC, c.number DESC LIMIT $3
) best USING (number) ORDER BY score DESC, number DESC"""


async def by_words(connection: Connection, scope: str, text: str, most: int) -> list[Record]:
    """Return the records that a reader in a scope sees and that best match the words of `text`."""
    query = memories.searchable(text[:QUERY_CHARACTERS])
    return await memories.select(connection, _BY_WORDS, memories.scopes_above(scope), query, most)


async def newest(
    connection: Connection, scope: str, tier: str, most: int, *, least: str = "tool", stale: bool = False
) -> list[Record]:
    """Return a tier's latest records that a reader in a scope sees, with the authority `least` or more."""
    authorities = memories.AUTHORITIES[memories.AUTHORITIES.index(least) :]
    return await memories.select(
        connection,
        f"""WHERE id = ANY(ARRAY(SELECT id FROM unnest($1::text[]) place, LATERAL (
            SELECT id FROM memories m WHERE tenant = current_tenant() AND scope = place AND tier = $2
                AND status IN ('active', 'stale') AND (status = 'active' OR $5) AND authority = ANY($4)
                AND {VALID} ORDER BY number DESC LIMIT $3) latest))
        ORDER BY number DESC LIMIT $3""",
        *(memories.scopes_above(scope), tier, most, authorities, stale),
    )


def fused(rankings: Sequence[Sequence[Record]], most: int) -> list[Record]:
    """Merge several rankings into one, by reciprocal rank fusion."""
    scores: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for place, record in enumerate(ranking):
            scores[record.id] += 1 / (_FUSION + place)
    found = {record.id: record for ranking in rankings for record in ranking}
    return sorted(found.values(), key=lambda record: -scores[record.id])[:most]


async def has_vectors(connection: Connection) -> bool:
    """Whether the database can store embeddings, which needs pgvector."""
    return await connection.fetchval("SELECT prepare_embeddings(0)") is not None


async def unembedded(connection: Connection, scope: str, model: str, most: int) -> list[Record]:
    """Return active records that a reader in a scope sees, and that `model` has not embedded yet."""
    # Two ranges, since no index serves <>.
    halves = [
        "(SELECT id FROM memories WHERE tenant = current_tenant() AND scope = ANY($1)"
        f" AND status = 'active' AND embedded {side} $2 AND tier <> 'commitment' LIMIT $3)"
        for side in "<>"
    ]
    rest = f"WHERE id = ANY(ARRAY({' UNION ALL '.join(halves)})) LIMIT $3"
    return await memories.select(connection, rest, memories.scopes_above(scope), model, most)


async def save_embeddings(connection: Connection, model: str, vectors: dict[str, list[float]]) -> None:
    for dimensions in {len(vector) for vector in vectors.values()}:
        await connection.execute("SELECT prepare_embeddings($1)", dimensions)
    async with connection.transaction():
        # An erasure that came while the model was at work must not be undone.
        await memories.pinned(connection, [])
        await connection.executemany(
            """WITH m AS (UPDATE memories SET embedded = $2 WHERE id = $1 AND status <> 'erased' RETURNING *)
            INSERT INTO memory_embeddings SELECT tenant, id, scope, $2, cardinality($3::real[]), $3 FROM m
            ON CONFLICT (memory) DO UPDATE SET model = $2, dimensions = cardinality($3), embedding = $3""",
            [(id, model, vector) for id, vector in sorted(vectors.items())],
        )


def is_usable(vector: Sequence[float]) -> bool:
    """Whether pgvector can store the vector, and it is not zero, which has no cosine distance."""
    return len(vector) <= 16_000 and any(vector) and all(math.isfinite(x) and abs(x) < 1e18 for x in vector)


async def by_meaning(
    connection: Connection, scope: str, model: str, vector: list[float], most: int
) -> list[Record]:
    """Return the records whose embeddings by `model` are nearest to `vector`, nearest first."""
    schema = await connection.fetchval("SELECT prepare_embeddings($1)", len(vector))
    kind = f"{schema}.vector({len(vector)})"
    distance = f"embedding::{kind} OPERATOR({schema}.<=>) $3::real[]::{kind}"
    async with connection.transaction():
        # Without it, an index scan stops before it has got past other tenants' and scopes' records.
        await connection.execute("SET LOCAL hnsw.iterative_scan = strict_order")
        return await memories.select(
            connection,
            f"""JOIN (
                SELECT memory AS id, {distance} AS distance FROM memory_embeddings e
                WHERE dimensions = {len(vector)} AND scope = ANY($1) AND model = $2
                    AND (SELECT status = 'active' AND {VALID} FROM memories m WHERE id = e.memory)
                ORDER BY {distance} LIMIT $4
            ) near USING (id) WHERE distance < 1 ORDER BY distance""",
            *(memories.scopes_above(scope), model, vector, most),
        )
