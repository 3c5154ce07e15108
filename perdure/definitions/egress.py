"""The hosts that a sandbox may reach."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any

from perdure.definitions.options import names, of_type, text


@dataclass(frozen=True)
class Allow:
    """A host that a sandbox may reach over HTTP. List it in `Sandbox(allow=...)`.

    - `host`: an exact name or address, with an optional port. There are no wildcards.
    - `methods`: the methods allowed besides GET and HEAD. Such a request counts as a `once` effect.
    - `secret`: the name of a tenant's secret, which the proxy adds to each request. The VM never holds it.
    - `header`, `prefix`: the header that carries the secret, and the text to put before it.
    """

    host: str
    _: KW_ONLY
    methods: Sequence[str] = ()
    secret: str | None = None
    header: str = "Authorization"
    prefix: str = "Bearer "

    def __post_init__(self) -> None:
        for option in ("host", "header", "prefix"):
            of_type(getattr(self, option), str, f"Allow: {option}", "text")
        text(self.secret, "Allow: secret")
        object.__setattr__(self, "methods", tuple(names(self.methods, "Allow: methods")))

    def spec(self) -> dict[str, Any]:
        """Return the rule as the plain data that is stored in a plan."""
        return asdict(self) | {"methods": list(self.methods)}
