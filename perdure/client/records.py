"""The records that the client returns. Later releases may add fields, statuses and kinds."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel

from perdure.store.ledger import entries, kinds, requests, runs


class Request(BaseModel):
    """Something that a run needs a person to decide.

    `kind` is approval, check_failed or conflict (approve or reject it), or in_doubt, undo_failed,
    question or stand_in (resolve or reject it). A decision covers exactly the fields from `arguments` on.
    """

    id: str
    number: int
    run: str
    pipeline: str
    step: str | None
    kind: str
    status: str
    tool: str | None = None
    roles: list[str] = []
    opened_at: datetime
    expires_at: datetime | None
    seq: int
    description: str = ""
    why: str = ""
    # What changed since the last request here was voided, or since the agent last looked.
    changes: list[dict[str, Any]] = []
    # Whether anything shown here was made from a prompt that had been shortened.
    compressed: bool = False
    # The run is a fork that only simulates effects, so nothing real follows from a decision.
    rehearsal: bool = False
    # The runs that share this one's past, by a fork, and make real effects too.
    relatives: list[str] = []
    # The effect that this call would repeat: one that was rolled back, or with "run", a relative's.
    repeats: dict[str, Any] | None = None
    key: str | None = None
    result: Any = None
    arguments: Any = None
    partitions: dict[str, Any] = {}
    workspaces: dict[str, str] = {}
    observations: list[dict[str, Any]] = []
    memories: dict[str, Any] = {}
    policy: str | None = None

    @classmethod
    def of(cls, request: requests.Request) -> Self:
        entry = request.entry
        known: dict[str, Any] = {
            "kind": entry.facts.kind,
            "tool": entry.facts.tool or None,
            "roles": entry.facts.roles,
        }
        known |= {
            "id": request.id,
            "number": request.number,
            "run": request.run_id,
            "pipeline": request.pipeline,
        }
        known |= {"step": entry.step, "status": request.status, "seq": entry.seq}
        known |= {"rehearsal": request.rehearsal, "relatives": request.relatives}
        shown = cls(**(entry.payload or {}) | known, opened_at=entry.at, expires_at=request.expires_at)
        if shown.relatives and (shown.kind, shown.status) == ("approval", "open") and not shown.repeats:
            shown.why = (
                f"{shown.why} This run shares its past with {', '.join(map(repr, shown.relatives))}, "
                "which can make the same calls for real. Whichever makes a call second needs consent for it."
            ).lstrip()
        return shown


class Sent(BaseModel):
    """The result of sending a decision or an event to a run.

    `recorded` is false if Temporal holds the signal but no worker has put it in the ledger yet.
    """

    run: str
    recorded: bool


class RunSummary(BaseModel):
    """A run as `Client.runs` lists it.

    `status` is running, waiting, completed, rejected, failed or cancelled. `epoch` grows with each rollback,
    and `entries` is the length of the ledger.
    """

    id: str
    number: int
    uid: str
    tenant: str
    pipeline: str
    status: str
    epoch: int
    entries: int
    turns: int
    tokens: int
    created_at: datetime
    updated_at: datetime
    erased: bool
    # The run is a fork that only simulates effects.
    rehearsal: bool = False

    @classmethod
    def of(cls, run: runs.Run, **more: Any) -> Self:
        same = ("id", "number", "tenant", "pipeline", "epoch", "turns", "tokens", "created_at", "updated_at")
        more["rehearsal"] = run.rehearsal
        status = "waiting" if run.waiting else run.status
        known = {name: getattr(run, name) for name in same}
        return cls(**known, uid=str(run.uid), status=status, entries=run.head, erased=run.key is None, **more)


class Effect(BaseModel):
    """A call that could change the world.

    `status` is happened, not_happened or in_doubt. `undo` is null unless its undo was asked for, and
    then owed, in_doubt (also while it is under way), failed, done, written_off or impossible.
    """

    seq: int
    at: datetime
    step: str | None
    tool: str
    key: str | None
    arguments: Any
    status: str
    result: Any
    rolled_back: bool
    undo: str | None
    undo_note: str
    # Only `effects()` fills these in. `run` made the call, and in a fork may be an ancestor. `shared_with`
    # lists the related runs that have made the call or rest on it.
    run: str | None = None
    shared_with: list[str] = []


class RunDetails(RunSummary):
    """What `RunHandle.show` returns: a run's summary, with its input, its outcome and what it waits for."""

    workflow_id: str
    input: Any = None
    result: Any = None
    error: str | None = None
    requests: list[Request] = []
    # Why the run is not moving, other than requests.
    waiting_for: list[str] = []
    # The latest signals that were refused, with why.
    refused: list[dict[str, Any]] = []
    # Effects that a rollback or a cancellation has left standing.
    not_undone: list[Effect] = []
    # Effects whose undo is owed, and is neither paid nor written off.
    debts: list[Effect] = []
    forked_from: str | None = None
    # What was dropped from values because no type declared it, such as a subclass's fields.
    lost: list[str] = []


class LedgerEntry(BaseModel):
    """One entry in a run's ledger, where `seq` numbers the entries from 1.

    `kind` says what happened, and `position` where in the run. `facts` holds names and numbers, and `payload`
    the content, such as arguments or a result. `undone` is true if the entry was rolled back.
    """

    seq: int
    at: datetime
    epoch: int
    kind: str
    step: str | None
    agent: str | None
    position: str
    facts: dict[str, Any]
    payload: Any
    hash: str | None
    undone: bool

    @classmethod
    def of(cls, entry: entries.Entry) -> Self:
        return cls.model_validate(vars(entry) | {"facts": entry.stored_facts})


class Version(BaseModel):
    """One version of a partition, with its lineage."""

    partition: str
    version: int
    value: Any
    seq: int
    at: datetime
    step: str | None
    agent: str | None
    agent_version: str
    input_hash: str
    prior_version: int | None
    policy: str
    schema_version: int
    # For each partition that the value was made from, the entry that wrote the version which was read.
    reads: dict[str, int]
    workspaces: dict[str, str]
    compressed: bool
    corrected: bool
    undone: bool

    @classmethod
    def of(cls, write: entries.Entry[kinds.Write]) -> Self:
        facts = write.facts
        known = {name: getattr(write, name) for name in ("seq", "at", "step", "agent", "undone")}
        versions = {"prior_version": facts.prior, "schema_version": facts.schema_version}
        return cls.model_validate(vars(facts) | known | versions | {"value": write.payload})


class Checkpoint(BaseModel):
    """A point to roll back to or fork at: `after` says what had just happened at entry `seq`."""

    seq: int
    at: datetime
    step: str | None
    after: str


class Explanation(BaseModel):
    """What `RunHandle.why` returns: the versions, calls and decisions that a value came from."""

    partition: str
    # Every version of it, oldest first.
    versions: list[Version]
    # The versions of other partitions that the live one was made from, directly or not.
    sources: list[Version]
    # The calls behind them: {"seq", "step", "tool", "effect", "arguments", "outcome", "result"}.
    calls: list[dict[str, Any]]
    observations: list[dict[str, Any]]
    decisions: list[dict[str, Any]]
    policies: list[str]
    check: str | None = None
    first_failure: Version | None = None


class Prompt(BaseModel):
    """What a model was sent at one turn, and what it replied. `RunHandle.context` returns it.

    `request` is in the Chat Completions format, whichever `api` carried it. Files are only named.
    """

    step: str
    turn: int
    turns: int
    seq: int
    request: dict[str, Any]
    reply: Any
    tokens: int
    # Why the context was rebuilt at this turn, if it was.
    rebuilt: str | None
    compressed: bool
    api: str = "chat"


class ConstraintRecord(BaseModel):
    """A rule that is kept in agents' prompts, or a decision or a ruled-out option that an agent noted.

    `kind` is constraint, decision or ruled_out. `scope` is run, agent or task, and `target` names that agent
    or task. `status` is active, satisfied or waived. `source` is pipeline, person or agent.
    """

    id: str
    text: str
    kind: str
    scope: str
    target: str | None
    status: str
    source: str
    why: str
    by: str | None
    seq: int | None


class Vm(BaseModel):
    """A sandbox's VM, with the storage and running time that it has used.

    `tier` is hot (running), warm (in files on its host) or cold (only in the snapshot store).
    """

    id: str
    run: str | None
    sandbox: str
    host: str
    tier: str
    local_bytes: int
    stored_bytes: int
    running_seconds: float
    stored_byte_hours: float
    reported_at: datetime
