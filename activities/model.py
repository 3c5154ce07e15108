"""A model call: one turn of an agent."""

from perdure.activities import (
    answer,
    attempts,
    builtins,
    calling,
    constraints,
    extensions,
    faults,
    guarding,
    limits,
    prompting,
    provider,
)
from perdure.activities.approvals import holding
from perdure.activities.prompting import News
from perdure.activities.provider import ProviderError
from perdure.activities.site import Site, try_again
from perdure.context import conversation
from perdure.context.conversation import Conversation, frame_of
from perdure.definitions import Agent
from perdure.definitions.sandboxes import SANDBOX_TOOLS
from perdure.errors import NotFound
from perdure.messages.calls import Outcome, Pending
from perdure.messages.positions import position_of
from perdure.store import runs
from perdure.store.database import Behind, Moved
from perdure.store.entries import RUN, Entry, Stream


async def model(site: Site) -> Outcome:
    agent = await extensions.agent_at(site)
    stream, news = await _read(site)
    reply = stream.last("completion")
    recorded = reply is not None
    if reply is None:
        if site.ref.turn == 0 and await answer.needs_input_files(site):
            return Outcome(state="files")
        reply = await _ask(site, agent, stream, news)
    elif (await site.ledger.stream(RUN)).last("attached", after=site.ref.driver):
        raise Behind(f"another workflow took the run over, and {site.path} has moved on without this one")
    site.clock = site.clock or reply.seq
    calls = [_pending(site, agent, call["name"]) for call in reply.payload["calls"]]
    # What a guest sends through the proxy is an effect, and the VM worker has no code to check approvals.
    if any(call.via == "vm" for call in calls) and site.plan.sandboxes[site.node.sandbox or ""].spec.get(
        "allow"
    ):
        await guarding.hold_for_repairs(site)
        await holding.hold(site)
    for index, call in enumerate(calls):
        if call.via == "vm":
            await constraints.screen_command(site, index, SANDBOX_TOOLS[call.name])
    if recorded and len(calls) > 1 and all(call.via != "vm" for call in calls):
        calls = await _marking_settled(site, calls)
    # An answer does not stand while the agent is behind on what a person has told it.
    if calls or (not stream.last("write") and await constraints.missed(site, stream)):
        return Outcome(state="calls", calls=calls)
    return await answer.conclude(site, agent, stream, reply)


async def _marking_settled(site: Site, calls: list[Pending]) -> list[Pending]:
    """A reply may have more calls than one history can hold, so a new execution must skip the finished."""
    positions = [position_of(site.path, site.ref.turn, index) for index in range(len(calls))]
    done = {e.position for e in await site.ledger.at(positions, bodies=False) if e.kind == "completion"}
    return [
        call.but(settled=True) if position in done else call
        for call, position in zip(calls, positions, strict=True)
    ]


async def _read(site: Site) -> tuple[Stream, News]:
    turn = site.ref.turn or 0
    previous: Conversation | None = site.runtime.conversations.get(site.cache_key)
    if turn == 0 or previous is None or previous.turn != turn - 1:
        previous = None
        if turn and (stream := await site.ledger.stream(site.position)).last("intent"):
            return stream, News(None, [], [])
        if turn:
            previous = await _load(site, turn - 1)
    before = position_of(site.path, turn - 1)
    entries = await site.tail.news(
        site.ledger, site.position, before, prompting.NOTICES, previous.frame.facts["upto"] if previous else 0
    )
    last_turn = [e for e in entries if e.position == before or e.position.startswith(f"{before}.")]
    frame = frame_of(Stream(before, [entry for entry in last_turn if entry.position == before]))
    if previous and (frame is None or frame.seq != previous.frame.seq):
        # Another worker's attempt at that turn came after this one's.
        site.runtime.conversations.drop(site.cache_key)
        raise Moved
    upto = previous.frame.facts["upto"] if previous else 0
    notices = [entry for entry in entries if entry.topic in prompting.NOTICES and entry.seq > upto]
    own = [entry for entry in entries if entry.position == site.position]
    return Stream(site.position, own), News(previous, last_turn, notices)


async def _load(site: Site, turn: int) -> Conversation:
    try:
        return await conversation.load(site.ledger, site.path, turn)
    except NotFound:
        raise Behind(f"the ledger has no turn {turn}") from None


async def _ask(site: Site, agent: Agent, stream: Stream, news: News) -> Entry:
    await limits.before_model_call(site)
    sent = await _commit_intent(site, agent, stream, news)
    try:
        reply = await provider.complete(site, agent.model, sent)
    except ProviderError as error:
        await _record_error(site, agent, stream, error)
        raise Moved from None
    faults.reach("after_model_reply", site.ref, site.name)
    tokens = reply.prompt_tokens + reply.completion_tokens or sent.frame.facts["footprint"]
    facts = {"tokens": tokens, "prompt_tokens": reply.prompt_tokens}
    [entry] = await site.commit([site.draft("completion", facts, reply.recorded)], stream)
    turn = site.ref.turn or 0
    calls = [position_of(site.path, turn, index) for index in range(len(reply.recorded["calls"]))]
    site.tail.replied(stream, calls, position_of(site.path, turn + 1))
    return entry


async def _commit_intent(site: Site, agent: Agent, stream: Stream, news: News) -> Conversation:
    attempt = stream.last("intent", "retry")
    if attempt is None:
        await _check_budgets(site, agent)
        previous = news.previous
        prompt: prompting.Prompt | None = await prompting.next_prompt(site, agent, news)
    else:
        error = stream.last("error", after=attempt.seq)
        if error is None:
            attempts.yield_to_newer(attempt)
        if len(stream.all("retry", after=site.ref.since)) > agent.model.retries + 2 * attempts.MAX_CRASHES:
            await site.fail(f"The model call of {site.path} was begun too many times.")
        previous = await _load(site, site.ref.turn or 0)
        overflowed = bool(error and error.facts.get("overflow") and error.seq > site.ref.since)
        prompt = await prompting.again(site, agent, previous, overflowed)
    facts = {"scheduled": attempts.scheduled_at()} | (prompt.facts if prompt else {})
    opening = site.draft("retry" if attempt else "intent", facts, prompt.payload if prompt else ...)
    entries = await site.commit([*(prompt.entries if prompt else ()), opening], stream)
    sent = prompting.committed(prompt, entries, previous) if prompt else previous
    assert sent
    site.runtime.conversations.put(site.cache_key, sent)
    return sent


async def _check_budgets(site: Site, agent: Agent) -> None:
    mend = "Raise it, deploy, and retry the run."
    if (site.ref.turn or 0) >= agent.max_turns:
        await site.fail(f"{site.path} gave no answer within its max_turns of {agent.max_turns}. {mend}")
    pipeline = site.pipeline
    if pipeline.max_turns or pipeline.max_tokens:
        run = await runs.current(site.ledger)
        for name, spent, budget in (
            ("turns", run.turns, pipeline.max_turns),
            ("tokens", run.tokens, pipeline.max_tokens),
        ):
            if budget and spent >= budget:
                await site.fail(f"The run has spent {spent} {name}, and its max_{name} is {budget}. {mend}")


async def _record_error(site: Site, agent: Agent, stream: Stream, error: ProviderError) -> None:
    """Returns only for an overflow, which is tried again at once with a smaller prompt."""
    facts = {"overflow": True} if error.overflow else {}
    [entry] = await site.commit(
        [site.draft("error", facts, f"{error.summary} {error.detail}".strip())], stream
    )
    if error.overflow:
        return
    failures = sum(not each.facts for each in stream.all("error", after=site.ref.since))
    if error.passing and failures <= agent.model.retries:
        raise try_again(
            f"{error.summary} See ledger entry {entry.seq}.", error.retry_after or calling.backoff(failures)
        )
    await site.fail(f"{site.path}: {error.summary}", error.detail or None)


def _pending(site: Site, agent: Agent, name: str) -> Pending:
    """A name that the model made up is its own text, and stays out of Temporal."""
    if site.sandbox and name in SANDBOX_TOOLS:
        return Pending(name=name, via="vm")
    if name in agent.tools:
        return Pending(name=name, via="ordinary" if agent.tools[name].effect == "once" else "any")
    if builtin := builtins.of(site, agent).get(name):
        return Pending(name=name, via="alone" if builtin.alone else "any")
    return Pending(name="unknown tool")
