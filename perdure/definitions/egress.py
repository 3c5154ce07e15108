"""The hosts that a sandbox may reach."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any

from perdure.definitions.functions import Function
from perdure.definitions.options import Duration, names, of_type, text
from perdure.definitions.policies import ApprovalPolicy, Escalate
from perdure.errors import DefinitionError


@dataclass(frozen=True)
class Allow:
    """A host that a sandbox may reach over HTTP. List it in `Sandbox(allow=...)`.

    - `host`: an exact name or address, with an optional port. There are no wildcards.
    - `methods`: the methods allowed besides GET and HEAD. Such a request counts as a `once` effect.
    - `secret`: the name of a tenant's secret, which the proxy adds to each request. The VM never holds it.
    - `header`, `prefix`: the header that carries the secret, and the text to put before it.
    - `approval`: `True` to have a person approve each request with one of `methods`, while the VM is parked.
      Or a predicate that says which, and takes any of `method`, `url`, `headers` and `body` (bytes).
    - `roles`, `expires`, `quorum`, `exclude_starter`, `editable`, `remind`, `escalate`, `amount`: the rules
      of that approval, as for `Approval`. Fields are named among those of a body that is a JSON object.
    """

    host: str
    _: KW_ONLY
    methods: Sequence[str] = ()
    secret: str | None = None
    header: str = "Authorization"
    prefix: str = "Bearer "
    approval: bool | Callable[..., Any] = False
    roles: Sequence[str] = ()
    expires: Duration | None = None
    quorum: int = 1
    exclude_starter: bool = False
    editable: Sequence[str] = ()
    remind: Duration | None = None
    escalate: Escalate | None = None
    amount: str | None = None

    def __post_init__(self) -> None:
        for option in ("host", "header", "prefix"):
            of_type(getattr(self, option), str, f"Allow: {option}", "text")
        text(self.secret, "Allow: secret")
        for option in ("methods", "roles", "editable"):
            object.__setattr__(self, option, tuple(names(getattr(self, option), f"Allow: {option}")))
        if (given := self.policy.given) and not self.approval:
            raise DefinitionError(f"Allow({self.host!r}) has {given[0]} but no approval. Add approval=True.")
        if (self.predicate or self.approval) and {each.upper() for each in self.methods} <= {"GET", "HEAD"}:
            raise DefinitionError(
                f"Allow({self.host!r}) has nothing to approve, since GET and HEAD change nothing. "
                'Add methods=["POST"].'
            )

    @cached_property
    def policy(self) -> ApprovalPolicy:
        """The checked rules of its approval."""
        return ApprovalPolicy.of(vars(self), f"Allow({self.host!r})")

    @cached_property
    def predicate(self) -> Function | None:
        """The function that says whether a request needs approval, if it has one."""
        if isinstance(self.approval, bool):
            return None
        function = Function(self.approval, f"Allow({self.host!r}): its approval hook")
        return function.limit_to(["method", "url", "headers", "body"])

    def spec(self) -> dict[str, Any]:
        """Return the rule as the plain data that is stored in a plan. Its policy is read from the code."""
        rule = {"host": self.host, "methods": list(self.methods), "secret": self.secret}
        return (
            rule
            | {"header": self.header, "prefix": self.prefix}
            | ({"approval": True} if self.approval else {})
        )
