"""An agent's final reply: validated against its contract and written, or sent back with the errors."""

import re
from typing import Any

from perdure.activities import basis, groups, workspace
from perdure.activities.site import Site
from perdure.context.conversation import frame_of
from perdure.definitions import Agent, File
from perdure.definitions.files import files_in, holds_files
from perdure.messages.calls import Outcome
from perdure.messages.positions import position_of
from perdure.store.entries import Entry, Stream
from perdure.values import Misfit

_MOST_CORRECTIONS = 3
_FENCED = re.compile(r"```[a-zA-Z]*\n(.*)```", re.DOTALL)
_ANOTHER_TURN = Outcome(state="calls")


class _Invalid(Exception):
    pass


async def conclude(site: Site, agent: Agent, stream: Stream, reply: Entry) -> Outcome:
    if stream.last("write"):
        return Outcome()
    if stream.last("invalid"):
        return _ANOTHER_TURN
    if site.ref.hold:
        return Outcome(state="held")
    frame = frame_of(stream)
    assert frame
    if await workspace.rewound_since(site, frame):
        return _ANOTHER_TURN
    reads = list((await site.reads()).values())
    try:
        value = _parse(agent, reply.payload)
        if not await _attach_files(site, stream, list(files_in(value)), reads):
            return Outcome(state="files")
        stored = agent.writes.store(value)
    except _Invalid as problem:
        return await _send_back(site, stream, str(problem))
    except Misfit as error:
        await site.fail(f"The answer of {site.path} can't be stored:", str(error))
    write = await site.write(
        stored,
        reads + await groups.results(site),
        compressed=frame.facts.get("compressed"),
        footprint=frame.facts["footprint"],
        workspaces=await basis.workspaces(site.ledger, [site.sandbox] if site.sandbox else []),
    )
    await site.commit([write], stream)
    for cache in (site.runtime.conversations, site.runtime.argument_hashes):
        cache.drop(site.cache_key)
    return Outcome()


def _parse(agent: Agent, reply: dict[str, Any]) -> Any:
    text = reply["content"] or ""
    if "finish" in reply:
        raise _Invalid(
            "it was cut off at the limit on a reply's tokens (max_tokens)"
            if reply["finish"] == "length"
            else "the server's content filter stopped it"
        )
    if agent.writes.is_text:
        return text
    fenced = _FENCED.search(text) if not text.lstrip().startswith(("{", "[", '"')) else None
    syntax = None
    try:
        data = agent.writes.read_json(fenced[1] if fenced else text)
    except (ValueError, RecursionError) as error:
        data, syntax = text.strip(), f"it is not valid JSON ({error})"
    try:
        # Text that is not JSON may still be right, for a contract such as Literal["yes", "no"].
        return agent.writes.load(data)
    except Misfit as error:
        raise _Invalid(syntax or str(error)) from None


async def _send_back(site: Site, stream: Stream, problem: str) -> Outcome:
    before = await site.ledger.stream(position_of(site.path, (site.ref.turn or 0) - 1))
    earlier = before.last("invalid", after=site.ref.since)
    count = earlier.facts["count"] + 1 if earlier else 1
    if count > _MOST_CORRECTIONS:
        await site.fail(f"{site.path} gave {count} answers in a row that could not be accepted:", problem)
    text = f"Your answer was not accepted: {problem}. Reply again, with the whole answer."
    await site.commit([site.draft("invalid", {"count": count}, text)], stream)
    return _ANOTHER_TURN


def _given_files(site: Site, reads: list[Entry]) -> list[File]:
    """Typed values are needed to tell a File from other JSON, so only contracts that hold one are loaded."""
    found = []
    for write in reads:
        name = write.facts["partition"].partition("[")[0]
        contract = site.pipeline.contracts.get(name)
        if contract and holds_files(contract):
            found += [file for file in files_in(site.typed_write(write)) if file.sha256]
    return found


async def needs_input_files(site: Site) -> bool:
    """Whether files that the agent reads are yet to be put in its VM. Lists them for the VM worker."""
    if not site.sandbox:
        return False
    wanted = _given_files(site, list((await site.reads()).values()))
    stream = await site.ledger.stream(workspace.files_position(site.path, None))
    if not wanted or stream.last("completion"):
        return False
    if not stream.last("transfer"):
        listed = [file.model_dump() for file in wanted]
        await site.commit([site.draft("transfer", payload=listed, position=stream.position)], stream)
    return True


async def _attach_files(site: Site, stream: Stream, files: list[File], reads: list[Entry]) -> bool:
    """Fill in each file's hash and size. False if they must first be fetched from the VM."""
    if not files:
        return True
    known: dict[str, Any] = {file.path: file.model_dump() for file in _given_files(site, reads)}
    if site.sandbox:
        transfer = await site.ledger.stream(workspace.files_position(site.path, site.ref.turn))
        if not transfer.last("transfer"):
            listed = [{"path": file.path} for file in files]
            await site.commit([site.draft("transfer", payload=listed, position=transfer.position)], transfer)
        if not (fetched := transfer.last("completion")):
            return False
        known = fetched.payload
    for file in files:
        found = known.get(file.path, {"error": "you were given no such file"})
        if "error" in found:
            raise _Invalid(f"the file {file.path} can't be read: {found['error']}")
        file.sha256, file.size = found["sha256"], found["size"]
    return True
