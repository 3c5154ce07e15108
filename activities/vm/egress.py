"""Records a guest's HTTP requests in its run's ledger. Those that may change the world are `once` effects."""

import asyncio
import functools
import time
from collections.abc import Callable, Coroutine
from dataclasses import asdict, dataclass, replace
from typing import Any, ParamSpec, TypeVar

from cachetools import LRUCache

from perdure import logs
from perdure.activities.calls import held_requests
from perdure.activities.core.context import ActivityContext
from perdure.activities.tenants import secrets
from perdure.activities.vm import losses, repeats
from perdure.errors import Forbidden, NotFound, Unavailable
from perdure.logs import logger
from perdure.store import outages, vms
from perdure.store.database import ConflictIsOpen
from perdure.store.ledger import Ledger, effects, footing, kinds, outside
from perdure.store.ledger.entries import NewEntry, of_kind
from perdure.vmhost.egress import EgressRequest, Outcome

REHEARSAL = "This run is a rehearsal, and sends nothing that could change the world."
_OUTAGE_SECONDS = 30
_PAUSE_SECONDS = 0.25

_P = ParamSpec("_P")
_T = TypeVar("_T")


def outlasting_restart(work: Callable[_P, Coroutine[Any, Any, _T]]) -> Callable[_P, Coroutine[Any, Any, _T]]:
    """Wait out a restart of PostgreSQL, since Temporal retries nothing that a guest does.

    A commit may land though its connection broke, so `work` must look for its entry before it writes one.
    """

    @functools.wraps(work)
    async def tried(*arguments: _P.args, **options: _P.kwargs) -> _T:
        deadline = time.monotonic() + _OUTAGE_SECONDS
        logged = False
        while True:
            try:
                return await work(*arguments, **options)
            except Unavailable as error:
                if time.monotonic() > deadline:
                    raise
                if not logged:
                    logger.warning("A guest's request waits for the database. %s", error)
                logged = True
            await asyncio.sleep(_PAUSE_SECONDS)

    return tried


@dataclass(frozen=True)
class LedgerEgress:
    """The egress proxy's log, kept in the ledger. `users` gives the context that last used each VM."""

    users: LRUCache[str, ActivityContext]
    host: str

    def context(self, vm: str) -> ActivityContext:
        ctx = self.users.get(vm)
        if ctx is None:
            raise Forbidden("This VM belongs to no step at the moment.")
        return ctx

    def _new_entry(self, request: EgressRequest, facts: kinds.FromGuest, payload: Any) -> NewEntry:
        return self.context(request.vm).new_entry(facts, payload, position=_position(request))

    @outlasting_restart
    async def secret(self, vm: str, name: str) -> str:
        """The value of one of the tenant's secrets, for the proxy to put in a request."""
        ctx = self.context(vm)
        known = await secrets.load(ctx.runtime, ctx.tenant)
        if name not in known:
            raise NotFound(f"The tenant {ctx.tenant!r} has no secret named {name!r}.")
        return known[name]

    @outlasting_restart
    async def record(self, request: EgressRequest, outcome: Outcome) -> None:
        """Record a request that is not an effect, together with its outcome."""
        facts = _origin(request).extend(kinds.Egress, status=outcome.status)
        entry = self._new_entry(request, facts, _shown(request) | asdict(outcome))
        async with self.context(request.vm).ledger.locked() as ledger:
            if not (await ledger.stream(entry.position)).last(kinds.Egress):
                await ledger.append([entry])

    async def restored(self, vm: str, snapshot: str | None) -> None:
        """Record the effects that a VM has forgotten by being restored from `snapshot`."""
        ctx, sandbox = self.context(vm), sandbox_of(vm)
        if lost := await losses.beyond(ctx.ledger, sandbox, snapshot):
            known = await held_requests.forgotten(ctx.ledger, sandbox)
            if unrecorded := [effect for effect in lost if effect.intent.seq not in known]:
                notice = replace(losses.record(sandbox, unrecorded), topic="notice")
                await ctx.ledger.append([replace(notice, step=ctx.path, agent=ctx.agent_name)])
                with logs.about(tenant=ctx.tenant, run=ctx.run.id, position=ctx.position):
                    logger.warning("The restored VM %s has forgotten %d effects.", sandbox, len(unrecorded))

    @outlasting_restart
    async def intend(self, request: EgressRequest) -> None:
        """Commit the intent of a request that may change the world, or raise `Forbidden` to stop it."""
        ctx = self.context(request.vm)
        if ctx.run.rehearsal:
            raise Forbidden(REHEARSAL)
        facts = _origin(request).extend(
            kinds.HttpIntent, tool=f"HTTP {request.method}", effect="once", follows=request.snapshot
        )
        async with ctx.ledger.locked() as ledger:
            if not await self._owns(ledger, ctx, request):
                raise Forbidden("This VM was superseded.")
            if (await ledger.stream(_position(request))).last(kinds.Intent):
                return
            if ctx.may_have_debts and (obstacle := await footing.obstacle(ledger, lock=True)):
                raise Forbidden(obstacle.text)
            verdict = await repeats.judge(ledger, ctx, sandbox_of(request.vm), _shown(request))
            if not verdict.refusal:
                intent = self._new_entry(request, replace(facts, repeats=verdict.repeats), _shown(request))
                entries = [*verdict.entries, replace(intent, topic="effect")]
                try:
                    await ledger.append(entries, epoch=ctx.epoch)
                except ConflictIsOpen:
                    raise Forbidden(
                        "The run starts no effect until a person has settled a conflict."
                    ) from None
        # Raised outside the transaction, so that a request for consent which it opened is committed.
        if verdict.refusal:
            raise Forbidden(verdict.refusal)

    async def _owns(self, ledger: Ledger, ctx: ActivityContext, request: EgressRequest) -> bool:
        """Whether this host still holds the VM's lease, and the latest attempt at its command.

        A guest runs on while its worker is frozen, and another host may be running the command anew.
        """
        if not await vms.holds(ledger, request.vm, request.token):
            return False
        attempt = (await ledger.stream(ctx.position)).last(kinds.Intent, kinds.Retry, kinds.Rewound)
        if not request.command or attempt is None:
            return True
        return isinstance(attempt.facts, kinds.CallAttempt) and attempt.facts.host == self.host

    async def complete(self, request: EgressRequest, outcome: Outcome) -> None:
        """Record how an effect ended, or put it in doubt if it was sent and no answer came.

        The answer exists only in this process, so this waits for the database however long that takes.
        """
        what = f"The answer to a request from {request.vm}"
        await outages.outlast(lambda: self.write_outcome(request, outcome), what)

    async def write_outcome(self, request: EgressRequest, outcome: Outcome, reply: Any = None) -> None:
        """Make one try at what `complete` does. `reply` describes a reply that is kept."""
        ctx = self.context(request.vm)
        async with ctx.ledger.locked() as ledger:
            begun = of_kind(await ledger.at([_position(request)], undone=True), kinds.HttpIntent)
            intent = [each for each in begun if each.facts.token in (None, request.token)][-1]
            if outcome.sent and outcome.status is None:
                unrecorded = effects.doubt(intent, f"It was sent, but no answer came: {outcome.error}")
            else:
                facts = _origin(request).extend(
                    kinds.HttpCompletion,
                    intent=intent.seq,
                    outcome="ok" if outcome.sent else "refused",
                    status=outcome.status,
                )
                said = asdict(outcome) | ({"reply": reply} if reply else {})
                unrecorded = ctx.new_entry(facts, said, position=effects.later_position(intent))
            known = await ledger.at([intent.position, unrecorded.position], undone=True, bodies=False)
            # A held request's position also has its approval, and what a rolled-back try at it recorded.
            if any(entry.kind == unrecorded.kind and entry.seq > intent.seq for entry in known):
                return
            if unrecorded.kind == "request":
                await ledger.append([unrecorded])
                with logs.about(tenant=ctx.tenant, run=ctx.run.id, position=intent.position):
                    logger.warning("A guest's request (entry %d) got no answer, and is in doubt.", intent.seq)
            else:
                await outside.record(ledger, *await effects.of_call(ledger, intent), unrecorded)


def _origin(request: EgressRequest) -> kinds.FromGuest:
    return kinds.FromGuest(egress=sandbox_of(request.vm), command=request.command)


def _position(request: EgressRequest) -> str:
    return f"{sandbox_of(request.vm)}@http:{request.id}"


def sandbox_of(vm: str) -> str:
    return vm.partition("/")[2]


def _shown(request: EgressRequest) -> dict[str, Any]:
    return {name: getattr(request, name) for name in ("method", "url", "body_bytes", "body_sha256")}
