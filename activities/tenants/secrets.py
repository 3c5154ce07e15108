"""The credentials that a tenant's calls may use, and keeping them out of all that is recorded."""

import json
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from perdure.activities.core.runtime import Runtime
from perdure.activities.core.stops import StepBlocked
from perdure.activities.tenants import grants
from perdure.messages.positions import DEFAULT_TENANT
from perdure.values import peek
from perdure.values.tree import MASK

_PREFIX = "PERDURE_SECRET_"
_PREFIX_BYTES = _PREFIX.encode()


async def load(runtime: Runtime, tenant: str) -> dict[str, str]:
    """The tenant's secrets by name. The default tenant also gets the PERDURE_SECRET_* variables.

    They are loaded for each call, so that a change takes effect without a restart.
    """
    stored = await grants.secrets(runtime, tenant)
    if tenant != DEFAULT_TENANT:
        return stored
    # As bytes, which spares decoding every variable's name for every call.
    names = [os.fsdecode(name) for name in os.environb if name.startswith(_PREFIX_BYTES)]
    return {name.removeprefix(_PREFIX): os.environ[name] for name in names} | stored


async def model_key(runtime: Runtime, tenant: str, name: str) -> str | None:
    """The tenant's secret of that name, or else the worker's variable, if the tenant may use that."""
    granted = await grants.of(runtime, tenant)
    if granted.restored:
        raise StepBlocked(grants.restore_notice(tenant))
    if name in granted.stored.sealed:
        return (await grants.secrets(runtime, tenant)).get(name)
    if granted.limits.own_model_key:
        raise StepBlocked(
            f"The tenant {tenant!r} must use a model key of its own, and has none. "
            f"Give it one with `perdure tenant set-secret {tenant} {name}`."
        )
    return os.environ.get(name)


def redact(value: Any, secrets: Mapping[str, str]) -> Any:
    """JSON data without the secrets, which a tool's result or error may echo."""
    if not secrets:
        return value
    forms = [(form, f"[secret {name}]") for name, secret in secrets.items() for form in _forms(secret)]
    # Longest first, or one secret inside another would leave the rest of that one showing.
    return _replace(value, sorted(forms, key=lambda pair: -len(pair[0])))


def masked(text: str, arguments: Mapping[str, Any]) -> str:
    """An error's text without the secrets among the arguments of the function that raised it."""
    held = {secret for value in arguments.values() for secret in peek(value).secrets()}
    forms = sorted((form for secret in held for form in _forms(secret)), key=len, reverse=True)
    return str(_replace(text, [(form, MASK) for form in forms]))


def found_in(data: bytes, secrets: Mapping[str, str]) -> str | None:
    """The name of a secret that the bytes hold."""
    return next((name for name, secret in secrets.items() if secret and os.fsencode(secret) in data), None)


def _forms(secret: str) -> set[str]:
    """The ways in which a secret may be spelled: as it is, and as URLs, JSON and exceptions escape it."""
    raw = os.fsencode(secret)
    spelled = {quote(raw), quote(raw, safe=""), quote_plus(raw), json.dumps(secret)[1:-1], repr(secret)[1:-1]}
    return {secret, *spelled} - {""}


def _replace(value: Any, forms: list[tuple[str, str]]) -> Any:
    if isinstance(value, dict):
        return {_replace(key, forms): _replace(item, forms) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace(item, forms) for item in value]
    for form, mark in forms:
        if isinstance(value, str):
            value = value.replace(form, mark)
        elif isinstance(value, int) and form == str(value):
            return mark
    return value
