"""The queries for rebuilding a context and for `recall`. Only a search costs more as the run grows."""

from collections.abc import Collection, Iterable

from perdure.messages.positions import position_of
from perdure.store import payloads
from perdure.store.ledger import Ledger
from perdure.store.ledger.entries import Entry


async def of_calls(ledger: Ledger, path: str, turns: Iterable[int]) -> list[Entry]:
    """Return the live entries of an agent's tool calls in these turns, without their payloads."""
    # The ORDER BY holds each turn's look-up to the position index, whatever the table's statistics.
    source = """unnest((SELECT $2::text[])) AS turn, LATERAL (
        SELECT * FROM ledger WHERE run = $1 AND position > turn AND position < turn || '/'
        ORDER BY position)"""
    positions = [position_of(path, turn) for turn in turns]
    found = await ledger.select("true", positions, bodies=False, tail="", source=source)
    return sorted(found, key=lambda entry: entry.seq)


async def openings(ledger: Ledger, entries: Collection[Entry], length: int) -> dict[int, str]:
    """Return the first `length` bytes of each entry's payload as text, without fetching the rest."""
    hashes = {bytes.fromhex(entry.hash) for entry in entries if entry.hash}
    if not hashes:
        return {}
    async with ledger.session() as connection:
        rows = await connection.fetch(
            "SELECT wanted, (SELECT substring(body FOR $3) FROM payloads WHERE run = $1 AND hash = wanted)"
            " FROM unnest($2::bytea[]) AS wanted",
            *(ledger.run, list(hashes), length),
        )
    texts = {digest.hex(): (start or b"").decode(errors="ignore") for digest, start in rows}
    return {entry.seq: texts[entry.hash] for entry in entries if entry.hash}


async def search(
    ledger: Ledger, text: str, path: str, steps: Collection[str], before: int, most: int
) -> list[Entry]:
    """Return the latest entries that may contain a text, newest first.

    It searches the calls, results and replies of `path`, and the effects of `steps`.
    """
    # PostgreSQL can fold the case of bytes only for ASCII, so the usual spellings of the rest are tried.
    spellings = {text, text.lower(), text.upper(), text.title(), text.capitalize()}
    # A result that is text is stored escaped, and any other is stored as it was shown.
    needles = {payloads.encode(each)[1:-1].lower() for each in spellings}
    needles |= {each.encode(errors="surrogatepass").lower() for each in spellings}
    where = """seq < $5
        AND (step = $3 AND kind IN ('intent', 'completion') OR step = ANY($4) AND topic = 'effect')
        AND NOT facts ? 'turn' AND facts->>'tool' IS DISTINCT FROM 'recall'
        AND EXISTS (
            SELECT FROM payloads p, unnest($2::bytea[]) AS needle WHERE p.run = e.run AND p.hash = e.payload
            AND strpos(lower(encode(p.body, 'escape')), encode(needle, 'escape')) > 0 OFFSET 0)"""
    arguments = (list(needles), path, list(steps), before, most)
    return await ledger.select(where, *arguments, tail="ORDER BY seq DESC LIMIT $6")
