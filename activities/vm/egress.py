"""Records a guest's HTTP requests in its run's ledger. Those that may change the world are `once` effects."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from perdure.activities import secrets
from perdure.activities.runtime import Recent
from perdure.activities.site import Site
from perdure.errors import Forbidden, NotFound
from perdure.store import effects, payloads, requests, vms
from perdure.store.entries import Draft
from perdure.store.ledger import Ledger
from perdure.vmhost.egress import EgressRequest, Outcome


@dataclass(frozen=True)
class LedgerEgress:
    users: Recent[Site]
    host: str

    def _site(self, vm: str) -> Site:
        site = self.users.get(vm)
        if site is None:
            raise Forbidden("This VM belongs to no step at the moment.")
        return site

    def _draft(self, request: EgressRequest, kind: str, facts: dict[str, Any], payload: Any) -> Draft:
        sandbox = request.vm.partition("/")[2]
        facts = {"egress": sandbox, "command": request.command} | facts
        return self._site(request.vm).draft(kind, facts, payload, position=f"{sandbox}@http:{request.id}")

    async def secret(self, vm: str, name: str) -> str:
        site = self._site(vm)
        known = await secrets.load(site.runtime, site.ref.tenant)
        if name not in known:
            raise NotFound(f"The tenant {site.ref.tenant!r} has no secret named {name!r}.")
        return known[name]

    async def record(self, request: EgressRequest, outcome: Outcome) -> None:
        shown = _shown(request) | asdict(outcome)
        await self._site(request.vm).ledger.append(
            [self._draft(request, "egress", {"status": outcome.status}, shown)]
        )

    async def intend(self, request: EgressRequest) -> None:
        site = self._site(request.vm)
        if site.run.dry:
            raise Forbidden("This run is a rehearsal, and sends nothing that could change the world.")
        facts = {"tool": f"HTTP {request.method}", "effect": "once"}
        drafts, repeats = await self._consent(site, _shown(request)) if site.ref.epoch else ([], {})
        intent = replace(self._draft(request, "intent", facts | repeats, _shown(request)), topic="effect")
        async with site.ledger.locked() as ledger:
            if not await self._owns(ledger, site, request):
                raise Forbidden("This VM was superseded.")
            await ledger.append([*drafts, intent], epoch=site.ref.epoch)

    async def _owns(self, ledger: Ledger, site: Site, request: EgressRequest) -> bool:
        """A guest runs on while its worker is frozen, and another host may be running its command anew."""
        if await vms.owner(ledger, request.vm) != self.host:
            return False
        attempt = (await ledger.stream(site.position)).last("intent", "retry", "rewound")
        return not request.command or attempt is None or attempt.facts.get("host") == self.host

    async def _consent(self, site: Site, shown: dict[str, Any]) -> tuple[list[Draft], dict[str, Any]]:
        """A guest can't be put to sleep mid-request, so a repeat is refused until a person approves it."""
        repeated = {entry.facts.get("repeats") for entry in await site.ledger.about("effect", bodies=False)}
        for effect in await effects.rolled_back(site.ledger):
            if effect.intent.seq in repeated or not payloads.same(effect.intent.payload, shown):
                continue
            stream = await site.ledger.stream(f"!consent:{effect.intent.seq}:{site.ref.epoch}")
            last = stream.entries[-1] if stream.entries else None
            if last and last.facts.get("status") == "approved":
                return [last.follow("used", {"request": last.facts["request"]})], {
                    "repeats": effect.intent.seq
                }
            if last is None or last.kind == "void":
                why = "A VM tried to repeat a request that was rolled back, but still stands."
                facts = requests.new_facts("approval", tool=effect.tool)
                asked = {"arguments": shown, "repeats": effect.describe(), "why": why}
                await site.ledger.append(
                    [site.draft("request", facts, asked, position=stream.position)], onto=stream
                )
            verdict = (
                "A person has rejected a repeat."
                if last and last.kind == "decision"
                else "A person is being asked."
            )
            raise Forbidden(
                f"This request was sent before the run was rolled back, and still stands. {verdict}"
            )
        return [], {}

    async def complete(self, request: EgressRequest, outcome: Outcome) -> None:
        site = self._site(request.vm)
        draft = self._draft(request, "completion", {}, asdict(outcome))
        async with site.ledger.locked() as ledger:
            intent = (await ledger.at([draft.position], undone=True))[0]
            facts = {
                "intent": intent.seq,
                "outcome": "ok" if outcome.sent else "refused",
                "status": outcome.status,
            }
            if outcome.sent and outcome.status is None:
                drafts = [effects.doubt(intent, f"It was sent, but no answer came: {outcome.error}")]
            else:
                drafts = [replace(draft, facts=draft.facts | facts, position=effects.aftermath(intent))]
            await ledger.append(drafts)


def _shown(request: EgressRequest) -> dict[str, Any]:
    return {name: getattr(request, name) for name in ("method", "url", "body_bytes", "body_sha256")}
