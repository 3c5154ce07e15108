"""Copies an approval's policy into its request, where PostgreSQL enforces it, and reads it back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from perdure.definitions.policies import ApprovalPolicy, Escalate, schema_of
from perdure.store.ledger import Ledger, kinds, starters, voting
from perdure.values import fields
from perdure.values.masking import masked_path


async def pinned(
    ledger: Ledger,
    facts: kinds.Request,
    policy: ApprovalPolicy,
    arguments: Any,
    schemas: Mapping[str, dict[str, Any]],
) -> tuple[kinds.Request, dict[str, Any]]:
    """Return the request's facts with the policy in them, and what its payload says of that policy."""
    paths = [path for name in policy.editable if schemas and (path := fields.path_in(arguments, name))]
    # An untyped value may turn out to hold a secret, whose mask an edit would write in its place.
    editable = {
        path: schema_of(path, schemas) or {}
        for path in paths
        if not masked_path(fields.value_at(arguments, path))
    }
    excluded = await starters.of_run(ledger) if policy.exclude_starter else []
    facts = replace(
        facts,
        roles=policy.roles,
        expires=policy.expires,
        quorum=policy.quorum,
        exclude_starter=policy.exclude_starter,
        excluded=[voting.voter(ledger, person.name) for person in excluded],
        editable=list(editable),
        amount=policy.amount and fields.path_in(arguments, policy.amount),
        remind=policy.remind,
        escalate_after=policy.escalate.after if policy.escalate else None,
        escalate_to=policy.escalate.roles if policy.escalate else [],
    )
    shown = {"schemas": editable, "starters": [vars(person) for person in excluded]}
    return facts, {name: value for name, value in shown.items() if value}


def of_request(facts: kinds.Request) -> ApprovalPolicy:
    """Return the policy under which to ask again about a call that has begun, and so can't be edited."""
    escalate = Escalate(after=facts.escalate_after, roles=facts.escalate_to) if facts.escalate_after else None
    return ApprovalPolicy(
        facts.roles,
        facts.expires,
        facts.quorum,
        facts.exclude_starter,
        [],
        facts.remind,
        escalate,
        facts.amount,
    )


def tightened(facts: kinds.Request, deployed: ApprovalPolicy) -> list[dict[str, Any]]:
    """List where the deployed code asks for more than the request does, which makes the request void."""
    return [
        {"kind": "policy", "name": name, "was": was, "now": now}
        for name in ("quorum", "exclude_starter")
        if (was := getattr(facts, name)) < (now := getattr(deployed, name))
    ]
