"""The allow list: which hosts a guest may reach, with which methods and credential."""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, ValidationError

from perdure.errors import InvalidInput

READ_METHODS = frozenset({"GET", "HEAD"})
DEFAULT_PORTS = {"http": 80, "https": 443}

_LABEL = r"[a-z0-9_]([a-z0-9_-]{0,61}[a-z0-9])?"
_NAME = re.compile(rf"{_LABEL}(\.{_LABEL})*")
_TOKEN = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


class Refused(Exception):
    """The proxy answers a request itself, with this status and message."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Origin:
    scheme: str
    host: str
    port: int

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == DEFAULT_PORTS[self.scheme] else f"{host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}"


Entry = str | Mapping[str, Any]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")

    host: str
    methods: list[str] = []
    secret: str | None = None
    header: str = "Authorization"
    prefix: str = "Bearer "
    approval: bool = False


@dataclass(frozen=True)
class Rule:
    host: str
    port: int | None
    methods: frozenset[str]
    secret: str | None
    header: str
    prefix: str
    approval: bool = False
    # The host as the allow list spells it.
    name: str = field(default="", compare=False)


@dataclass(frozen=True)
class AllowList:
    rules: tuple[Rule, ...]

    def rule_for(self, origin: Origin) -> Rule:
        """The entry that names the origin's port, else the one that names its host alone."""
        by_port = {rule.port: rule for rule in self.rules if rule.host == origin.host}
        if origin.port in by_port:
            return by_port[origin.port]
        if None in by_port and origin.port == DEFAULT_PORTS[origin.scheme]:
            return by_port[None]
        raise Refused(403, f"{origin.authority} is not in this sandbox's allow list")

    def permit(self, method: str, origin: Origin) -> Rule:
        rule = self.rule_for(origin)
        if method not in rule.methods:
            allowed = ", ".join(sorted(rule.methods))
            raise Refused(403, f"{method} is not allowed for {origin.authority}, only {allowed}")
        if rule.secret and origin.scheme != "https" and not names_loopback(origin.host):
            raise Refused(403, f"{origin.authority} takes a credential, so use https")
        return rule


def parse_allow(entries: Iterable[Entry]) -> AllowList:
    """Check a sandbox's `allow`, given as plain data."""
    rules: dict[tuple[str, int | None], Rule] = {}
    for entry in entries:
        rule = _parse_rule(_validate(entry))
        if rules.setdefault((rule.host, rule.port), rule) != rule:
            raise InvalidInput(f"allow lists {rule.host} twice, with different settings")
    return AllowList(tuple(rules.values()))


def split_authority(text: str) -> tuple[str, int | None]:
    """Split `host[:port]` into one spelling of the host, and the port. Raises ValueError."""
    parts = urlsplit(f"//{text}")
    if parts.netloc != text or "@" in text or not parts.hostname or parts.port == 0:
        raise ValueError(text)
    if address := as_address(parts.hostname):
        return str(address), parts.port
    name = parts.hostname.removesuffix(".").encode("idna").decode()
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise ValueError(text)
    return name, parts.port


def as_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def names_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host == "localhost"


def _validate(entry: Entry) -> _Entry:
    try:
        return _Entry.model_validate({"host": entry} if isinstance(entry, str) else entry)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InvalidInput(f"allow: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None


def _parse_rule(entry: _Entry) -> Rule:
    try:
        host, port = split_authority(entry.host)
    except ValueError:
        raise InvalidInput(
            f"allow: {entry.host!r} is not a host. Write a name or address with an optional port, such as "
            "'pypi.org' or 'api.example.com:8443', with no scheme, path or wildcard."
        ) from None
    for method in entry.methods:
        # TRACE would echo the credential, and CONNECT would open a tunnel that nothing records.
        if not _TOKEN.fullmatch(method) or method.upper() in ("TRACE", "CONNECT"):
            raise InvalidInput(f"allow: {method!r} is not a method that can be allowed for {entry.host}")
    if not _TOKEN.fullmatch(entry.header):
        raise InvalidInput(f"allow: {entry.header!r} is not a header name")
    if not (entry.prefix.isascii() and entry.prefix.isprintable()):
        raise InvalidInput(f"allow: the prefix for {entry.host} must be printable ASCII")
    methods = READ_METHODS | {method.upper() for method in entry.methods}
    return Rule(host, port, methods, entry.secret, entry.header, entry.prefix, entry.approval, entry.host)
