"""The records that the client returns. Later releases may add fields, statuses and kinds."""

from datetime import datetime
from typing import Any, Self

from pydantic import BaseModel

from perdure.store.ledger import entries, kinds, requests, runs, waivers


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


class Answer(BaseModel):
    """What one person said about a request. `said` is approved, edited, rejected or resolved.

    `verified` is true if the sender had authenticated the person. Otherwise `by` is only claimed.
    """

    said: str
    by: str
    verified: bool
    reason: str
    at: datetime
    seq: int
    # Each change, as {"field", "was", "now"}.
    edits: list[dict[str, Any]] = []
    # For a resolution: the result that was given, or that the call is to be made again.
    happened: Any = None
    retry: bool = False

    @classmethod
    def of(cls, entry: entries.Entry[kinds.Answer]) -> Self:
        facts = entry.facts
        closing = {"said": facts.status, "retry": facts.retry} if isinstance(facts, kinds.Decision) else {}
        known = {"said": "edited" if entry.kind == "edit" else "approved", "verified": facts.vouched}
        return cls(**entry.payload | known | closing, at=entry.at, seq=entry.seq)


class WaivedCheck(BaseModel):
    """A check that failed. `why` says how, and `answer` is that of the person who let the run go on."""

    step: str
    description: str
    why: str
    request: str
    answer: Answer

    @classmethod
    def of(cls, waiver: waivers.Waiver) -> Self:
        asked = waiver.request
        shown = {name: asked.payload.get(name, "") for name in ("description", "why")}
        return cls(
            **shown, step=asked.step or "", request=asked.facts.request, answer=Answer.of(waiver.decision)
        )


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
    # How many different people must approve, and what people have said so far, oldest first.
    quorum: int = 1
    answers: list[Answer] = []
    # Whether the run's starters may not approve, and if so who they are, as {"name", "verified"}.
    exclude_starter: bool = False
    starters: list[dict[str, Any]] = []
    # The fields of `arguments` that an approver may change, and the JSON Schema of each.
    editable: list[str] = []
    schemas: dict[str, Any] = {}
    # The field of `arguments` that holds the sum at stake, if the app names one.
    amount: str | None = None
    # When the roles in `escalate_to` join `roles`, and whether they have.
    escalates_at: datetime | None = None
    escalate_to: list[str] = []
    escalated: bool = False
    # The request that an edit replaced with this one, and the edits so far: {"field", "was", "now", "by"}.
    replaces: str | None = None
    edits: list[dict[str, Any]] = []
    # Why it is void, or no longer holds after it was used: {"why", "changes"}. And what was asked next.
    withdrawn: dict[str, Any] | None = None
    replaced_by: str | None = None
    # The effects that were made under it, or that it asks about.
    effects: list[Effect] = []
    # The failed checks that the run has gone past, and the effects that it has been rolled back past.
    waived: list[WaivedCheck] = []
    rolled_back: list[Effect] = []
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

    @property
    def votes(self) -> list[Answer]:
        """The approvals that count towards the quorum."""
        return [each for each in self.answers if each.said == "approved"]

    @classmethod
    def of(cls, request: requests.Request) -> Self:
        entry = request.entry
        known: dict[str, Any] = {
            "kind": entry.facts.kind,
            "tool": entry.facts.tool or None,
            "roles": request.roles,
            "escalated": request.escalated,
        }
        policy = ("quorum", "exclude_starter", "editable", "amount", "escalate_to", "replaces")
        known |= {name: getattr(entry.facts, name) for name in policy}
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
    fork: bool = False
    labels: dict[str, str] = {}

    @classmethod
    def of(cls, run: runs.Run, **more: Any) -> Self:
        same = ("id", "number", "tenant", "pipeline", "epoch", "turns", "tokens", "created_at", "updated_at")
        more |= {"rehearsal": run.rehearsal, "fork": run.inherited > 0}
        status = "waiting" if run.waiting else run.status
        known = {name: getattr(run, name) for name in same}
        return cls(**known, uid=str(run.uid), status=status, entries=run.head, erased=run.key is None, **more)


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
    # Who asked for the run, as {"name", "verified"}.
    starters: list[dict[str, Any]] = []
    # What was dropped from values because no type declared it, such as a subclass's fields.
    lost: list[str] = []
    # The latest looks into its VMs, with those that were refused.
    looks: list[dict[str, Any]] = []
    # For each sandbox that has an image of its own, {"image", "digest"}.
    images: dict[str, dict[str, str]] = {}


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
    # One that was rolled back has "undone". It is listed because its effect still stands.
    calls: list[dict[str, Any]]
    observations: list[dict[str, Any]]
    # The votes and decisions behind them: {"seq", "step", "status", "by", "verified", "reason", "about"}.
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
    # The turn has been rolled back.
    undone: bool = False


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
    # The resident that keeps it between tasks. Such a VM has no `run`.
    resident: str | None = None
