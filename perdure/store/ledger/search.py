"""Finds runs and requests by their words. Each word of a search must begin one of theirs."""

import itertools
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any, Literal

import asyncpg

from perdure.errors import InvalidInput
from perdure.store.database import Connection
from perdure.store.ledger import Ledger

MAX_SEARCH = 200
_MOST_VALUES, _LONGEST_VALUE = 100, 300
# Words are compared by how many rows they have, up to this many.
_COUNTED = 500
# With at most this many terms under a word, each one's rows are read in order, and only as far as needed.
_FEW_TERMS = 20
_FIRST_BATCH, _LARGEST_BATCH = 100, 20_000

_TERMS = "search_terms WHERE tenant = $1 AND listing = $2"
_BEGINS = "term >= {0} AND term < {0} || chr(1114111)"
_RAREST_FIRST = f"""SELECT word FROM unnest(search_words($3)) AS word ORDER BY (
    SELECT count(*) FROM (SELECT FROM {_TERMS} AND {_BEGINS.format("word")}
        ORDER BY term LIMIT {_COUNTED}) AS few), length(word) DESC"""
_DISTINCT_TERMS = f"""WITH RECURSIVE found (last) AS (
        SELECT min(term) FROM {_TERMS} AND {_BEGINS.format("$3")}
        UNION ALL SELECT (SELECT min(term) FROM {_TERMS} AND term > last AND term < $3 || chr(1114111))
        FROM found WHERE last IS NOT NULL)
    SELECT last FROM found WHERE last IS NOT NULL LIMIT {_FEW_TERMS + 1}"""


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _values(each)
    elif data is not None and not isinstance(data, bool):
        yield str(data)[:_LONGEST_VALUE]


def _storable(text: str) -> str:
    return text if text.isprintable() else "".join(each if each.isprintable() else " " for each in text)


def _text_of(data: Any) -> str:
    return _storable(" ".join(itertools.islice(_values(data), _MOST_VALUES)))


async def index_input(ledger: Ledger, data: Any) -> None:
    """Have the run be found by the first words of its input, whose secrets are masked."""
    if text := _text_of(data):
        async with ledger.session() as connection:
            query = "SELECT add_search_terms('run', number, uid, $2) FROM lock_run($1)"
            await connection.execute(query, ledger.run, text)


async def index_request(ledger: Ledger, request_id: str, arguments: Any) -> None:
    """Have a request be found by the first words of its arguments. `ledger` is locked."""
    async with ledger.session() as connection:
        query = "SELECT add_search_terms('request', number, run, $2) FROM requests WHERE id = $1"
        await connection.execute(query, request_id, _text_of(arguments))


@dataclass
class Listing:
    """A query for runs or requests in the order of their numbers, to which conditions can be added."""

    name: Literal["run", "request"]
    # A SELECT that ends in a WHERE clause, in which $1 is the tenant.
    query: str
    # That query's names for a row's number and its run's uid.
    number: str
    run: str
    newest_first: bool
    arguments: list[Any] = field(default_factory=list)

    def where(self, condition: str, *values: Any) -> None:
        """Add a condition, with `{}` for each value. It is left out if a value is None."""
        if all(value is not None for value in values):
            first = len(self.arguments) + 2
            self.query += f" AND {condition.format(*(f'${first + n}' for n in range(len(values))))}"
            self.arguments += values

    async def page(
        self, connection: Connection, tenant: str, search: str | None, past: int | None, limit: int
    ) -> list[asyncpg.Record]:
        """Return up to `limit` rows that match `search`, starting after the number `past`."""
        past = past or (2**63 - 1 if self.newest_first else 0)
        n = len(self.arguments) + 2
        if not search or not search.strip():
            query = f"{self.query} AND {self._in_order(self.number, n)}"
            return await connection.fetch(query, tenant, *self.arguments, past, limit)
        if len(search) > MAX_SEARCH:
            raise InvalidInput(f"A search has at most {MAX_SEARCH} characters.")
        words = [
            row[0] for row in await connection.fetch(_RAREST_FIRST, tenant, self.name, _storable(search))
        ]
        if not words:
            return []
        query = f"""SELECT found.* FROM unnest(${n + 1}::bigint[]) AS candidate, LATERAL (
            {self.query} AND {self.number} = candidate AND NOT EXISTS (
                SELECT FROM unnest(${n + 2}::text[]) AS word WHERE NOT EXISTS (
                    SELECT FROM search_terms t WHERE t.run = {self.run} AND t.number = {self.number}
                        AND {_BEGINS.format("word")} AND t.listing || '' = '{self.name}' OFFSET 0))
            OFFSET 0) AS found LIMIT ${n}"""
        # The rarest word gives the candidates. Most of them have it, so it is tested last.
        rarest, words = words[0], [*words[1:], words[0]]
        rows: list[asyncpg.Record] = []
        async with aclosing(self._candidates(connection, tenant, rarest, past)) as batches:
            async for batch in batches:
                rows += await connection.fetch(
                    query, tenant, *self.arguments, limit - len(rows), batch, words
                )
                if len(rows) == limit:
                    break
        return rows

    def _in_order(self, number: str, first: int) -> str:
        """Return SQL for the rows past one parameter's number, and at most the next parameter's many."""
        beyond, order = ("<", "DESC") if self.newest_first else (">", "ASC")
        return f"{number} {beyond} ${first} ORDER BY {number} {order} LIMIT ${first + 1}"

    async def _candidates(
        self, connection: Connection, tenant: str, word: str, past: int
    ) -> AsyncGenerator[list[int], None]:
        """Yield batches of numbers, in order, among which are all the rows that have `word`."""
        terms = [row[0] for row in await connection.fetch(_DISTINCT_TERMS, tenant, self.name, word)]
        wanted: list[str] | str = terms
        source = f"""unnest($3::text[]) AS one,
            LATERAL (SELECT number FROM {_TERMS} AND term = one AND {self._in_order("number", 4)})"""
        if len(terms) > _FEW_TERMS:
            # All of this word's rows would have to be read and sorted. If they are many, the next rows of the
            # list itself fill a page sooner.
            query = f"""SELECT ARRAY(
                SELECT number FROM {self.name}s WHERE tenant = $1 AND {self._in_order("number", 2)})"""
            if not (batch := await connection.fetchval(query, tenant, past, 2 * _FIRST_BATCH)):
                return
            yield batch
            past, wanted = batch[-1], word
            source = f"(SELECT number FROM {_TERMS} AND {_BEGINS.format('$3')} OFFSET 0)"
        query = f"SELECT ARRAY(SELECT number FROM {source} AS listed WHERE {self._in_order('number', 4)})"
        size = _FIRST_BATCH
        while batch := await connection.fetchval(query, tenant, self.name, wanted, past, size):
            yield list(dict.fromkeys(batch))
            if len(batch) < size:
                return
            past, size = batch[-1], min(size * 4, _LARGEST_BATCH)
