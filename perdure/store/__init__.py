"""Reads and writes the ledger and all other data in PostgreSQL. No SQL lives outside this package."""

from perdure.store.api import tokens
from perdure.store.database import Database
from perdure.store.schema import migrate

__all__ = ["Database", "migrate", "tokens"]
