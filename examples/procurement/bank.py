"""A small bank that stands for the outside world. Like a real one, it pays once for each idempotency key."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError


class Transfer(BaseModel):
    payee: str
    cents: int = Field(gt=0, lt=2**63)


class Bank(ThreadingHTTPServer):
    """`POST /payments` with an `Idempotency-Key` header pays, and `GET /payments` lists what was paid."""

    def __init__(self, books: Path) -> None:
        super().__init__(("127.0.0.1", 0), _Teller)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._books = books
        self._execute(
            "CREATE TABLE IF NOT EXISTS payments (number INTEGER PRIMARY KEY, key TEXT UNIQUE, payee, cents)"
        )

    def pay(self, key: str, transfer: Transfer) -> dict[str, Any] | None:
        """The payment made under `key`, now or earlier. None if the key was used for another transfer."""
        values = (key, transfer.payee, transfer.cents)
        self._execute("INSERT OR IGNORE INTO payments (key, payee, cents) VALUES (?, ?, ?)", *values)
        found = self._execute("SELECT * FROM payments WHERE (key, payee, cents) = (?, ?, ?)", *values)
        return found[0] if found else None

    def payments(self) -> list[dict[str, Any]]:
        return self._execute("SELECT * FROM payments ORDER BY number")

    def _execute(self, statement: str, *values: object) -> list[dict[str, Any]]:
        with closing(sqlite3.connect(self._books)) as books, books:
            books.row_factory = sqlite3.Row
            return [dict(row) for row in books.execute(statement, values)]


class _Teller(BaseHTTPRequestHandler):
    server: Bank

    def do_GET(self) -> None:
        self._answer(200, self.server.payments())

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not (key := self.headers.get("Idempotency-Key")):
            return self._answer(400, {"error": "An Idempotency-Key header is required."})
        try:
            payment = self.server.pay(key, Transfer.model_validate_json(body))
        except ValidationError:
            return self._answer(400, {"error": "A payment needs a payee and a positive number of cents."})
        if payment is None:
            return self._answer(409, {"error": "That key was used for a different payment."})
        return self._answer(200, payment)

    def _answer(self, status: int, body: object) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, format: str, *args: object) -> None:
        """Stay out of the worker's log."""


@contextmanager
def open_bank(books: Path) -> Iterator[Bank]:
    """Serve a bank on loopback, with its payments kept in the SQLite file `books`."""
    books.parent.mkdir(parents=True, exist_ok=True)
    with Bank(books) as bank:
        threading.Thread(target=bank.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield bank
        finally:
            bank.shutdown()
