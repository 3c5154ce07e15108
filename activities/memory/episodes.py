"""Promotes memory between tiers: a task becomes an episode, and old episodes a summary and lessons."""

from perdure.activities.memory import provenance
from perdure.context import parts
from perdure.definitions.residents import Digest
from perdure.store.ledger import Ledger, effects, kinds
from perdure.store.ledger.entries import RUN
from perdure.store.memory import forgetting, memories, memory_revision, shown_records
from perdure.store.memory.memories import Authority, Editor, Proposal, Record

# The newest episodes stay as they are. Older ones are summarised a batch at a time.
KEPT_WHOLE = 20
BATCH = 10
_ASKED, _DID, _ANSWERED = 600, 400, 800


async def record(editor: Editor, ledger: Ledger, scope: str) -> None:
    """Write a finished task's episode. It is drawn from the ledger, and costs no model call."""
    run_entries = await ledger.stream(RUN)
    task, ended = run_entries.all(kinds.Created)[-1].payload, run_entries.all(kinds.Ended)[-1]
    asked = memories.prose([task.get("name"), task.get("text"), task.get("value")]).strip()
    done = [
        f"{each.tool}({parts.clip(memories.prose(each.intent.payload), 80)})"
        for each in await effects.of_run(ledger)
        if each.status == "happened"
    ]
    answer = memories.prose(ended.payload.get("result")) or f"({ended.facts.status})"
    text = f"{task['kind'].capitalize()}: {parts.clip(asked, _ASKED)}"
    text += f" | Did: {parts.clip(', '.join(done), _DID)}" if done else ""
    text += f" | Answer: {parts.clip(answer, _ANSWERED)}"

    connection, seen = editor.connection, await shown_records.of_steps(ledger)
    results = await memories.results_in(ledger)
    # An episode is linked to the facts that it repeats, not to other episodes. Otherwise small talk would
    # make each one depend on all before it.
    behind = await memories.sources_of(connection, [each.id for each in seen if each.tier == "episodic"])
    known = seen + await memories.by_ids(connection, {id for ids in behind.values() for id in ids})
    facts = {each.id: each for each in known if each.tier != "episodic" and each.status != "erased"}
    said = await forgetting.said_in(ledger)
    sources = [facts[id] for id in await memories.echoed(connection, facts, said, asked)]
    sources += [each for each in await memories.written_by(connection, ledger.run) if each.status == "active"]
    # Steps, events and answers bring in outside text just as tools do.
    plain = not results and task.get("value") is None and not await ledger.about("notice", bodies=False)
    plain = plain and len(await ledger.about("done", bodies=False)) <= 1
    own: Authority = "agent" if plain else "tool"
    repeated = await memories.echoed(connection, [each.id for each in seen], said, asked)
    drawn_on = [*sources, *(each for each in seen if each.id in repeated)]
    authority = provenance.weakest([own, *(each.authority for each in drawn_on)])
    heard = memories.prose([asked, *(entry.payload for entry in results)])
    await editor.insert(Proposal(scope, "episodic", authority, text, None, sources, ledger.run, heard=heard))


async def due_a_summary(editor: Editor, scope: str) -> list[Record]:
    """The batch of old episodes to summarise next, or none until there is a full batch."""
    found = await memory_revision.unsummarised(editor, scope, KEPT_WHOLE, BATCH)
    return found if len(found) == BATCH else []


async def promote(editor: Editor, ledger: Ledger, scope: str) -> bool:
    """Store the summary and lessons that an upkeep run made. False if it made nothing that still holds."""
    ended = (await ledger.stream(RUN)).all(kinds.Ended)[-1]
    episodes = await shown_records.of_steps(ledger)
    if ended.facts.status != "completed" or any(each.status != "active" for each in episodes):
        return False
    if len(episodes) < BATCH:
        return False
    digest = Digest.model_validate(ended.payload["result"])
    authority = provenance.weakest(["agent", *(each.authority for each in episodes)])
    summary = await editor.insert(
        Proposal(scope, "episodic", authority, digest.summary, None, episodes, ledger.run), why="summarised"
    )
    await editor.mark([each.id for each in episodes], "summarised", "summarised while idle", summary.id)
    for lesson in digest.lessons:
        subject = memories.as_subject(lesson.subject) or None
        new = Proposal(scope, lesson.tier, authority, lesson.text, subject, episodes, ledger.run)
        # A lesson from old episodes never replaces a current record. If they differ, a person decides.
        await memory_revision.propose(editor, new, replace=False, standing=-1)
    return True
