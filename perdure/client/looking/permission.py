"""Decides who looks into a VM, and whether they may."""

import getpass
from collections.abc import Collection
from dataclasses import dataclass

from perdure.client.link import Link
from perdure.errors import Forbidden, InvalidInput, PerdureError
from perdure.store.api import tokens
from perdure.store.ledger import runs, starters
from perdure.store.ledger.starters import Person

INSPECTOR = "inspector"


@dataclass(frozen=True)
class Credentials:
    """A token, or else a name and roles for which the calling code vouches."""

    token: str | None
    by: str | None
    roles: Collection[str] | None

    def __post_init__(self) -> None:
        if isinstance(self.roles, str):
            raise InvalidInput(f"Give the roles as a list, such as ['{INSPECTOR}'].")
        if (self.by is None) != (self.roles is None) or (self.token and self.by):
            raise InvalidInput("Give a token, or else both `by` and `roles`.")

    async def judge(self, link: Link, run: runs.Run, live: bool) -> tuple[Person, PerdureError | None]:
        """Return who asks, and the error to refuse them with, if there is one."""
        if self.by is not None:
            return starters.checked(Person(self.by, verified=True)), _lacking(self.roles or (), live)
        text = self.token or link.settings.api_token
        token = await tokens.by_text(link.database, text) if text else None
        if token is None or token.tenant != run.tenant:
            return Person(_login_name()), Forbidden(
                f"This needs a valid token of the tenant {run.tenant!r} in PERDURE_API_TOKEN. "
                f"`perdure token create NAME --role {INSPECTOR} --tenant {run.tenant}` makes one."
            )
        person = Person(token.name, verified=True)
        if token.pipeline not in (None, run.pipeline) or token.run not in (None, run.id):
            return person, Forbidden("The run is outside the pipeline or run to which your token is limited.")
        return person, _lacking(token.roles, live)


def _lacking(roles: Collection[str], live: bool) -> Forbidden | None:
    for needed in (INSPECTOR, "admin") if live else (INSPECTOR,):
        if {needed, "*"}.isdisjoint(roles):
            return Forbidden(f"This needs the role {needed}, which you do not have.")
    return None


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "nobody"
