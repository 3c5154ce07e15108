"""The people who asked for a run, whom `exclude_starter` keeps from approving its requests."""

from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

from perdure.errors import InvalidInput
from perdure.store.database import Connection
from perdure.store.ledger import Ledger

MAX_NAME = 300


@dataclass(frozen=True)
class Person:
    """A name, and whether whoever recorded it had authenticated the person. Otherwise it is only claimed."""

    name: str
    verified: bool = False

    def said(self) -> dict[str, str | bool]:
        """Return the payload of an entry that records what this person did."""
        return {"by": self.name, "verified": True} if self.verified else {"by": self.name}


def is_name(name: object, longest: int = MAX_NAME) -> bool:
    return isinstance(name, str) and bool(name.strip()) and len(name) <= longest and name.isprintable()


def checked(person: Person) -> Person:
    """Return a person who can be listed as a starter, or raise `InvalidInput`."""
    if not is_name(person.name):
        raise InvalidInput(f"A person's name must be 1 to {MAX_NAME} printable characters.")
    return person


async def add(
    connection: Connection, people: Iterable[Person], run: UUID | None = None, task: str | None = None
) -> None:
    """List people as starters of a run, or of a resident's task that has no run yet."""
    for person in dict.fromkeys(people):
        await connection.execute(
            "INSERT INTO starters VALUES (current_tenant(), $1, $2, $3, $4)",
            *(run, task, checked(person).name, person.verified),
        )


async def hand_over(connection: Connection, task: str, run: UUID) -> None:
    """Make a task's starters those of its run."""
    await connection.execute("UPDATE starters SET run = $2 WHERE task = $1 AND run IS NULL", task, run)


async def of_run(ledger: Ledger) -> list[Person]:
    query = "SELECT name, bool_or(verified) FROM starters WHERE run = $1 GROUP BY name ORDER BY name"
    async with ledger.session() as connection:
        return [Person(*row) for row in await connection.fetch(query, ledger.run)]
