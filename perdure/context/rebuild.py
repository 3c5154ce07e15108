"""Lays a context out in six sections, within a budget. All sizes are bytes of the request."""

from dataclasses import dataclass, field, replace

from perdure.context import parts
from perdure.context.parts import Part
from perdure.errors import InvalidInput

_HEADINGS = (
    "Mission",
    "Completed steps",
    "Active constraints",
    "Pending actions (verify before relying on them)",
    "Freshness warnings",
    "Current subtask",
)
_REBUILT = "Your context was rebuilt from the run's record. Do not redo what is listed as done."
_NONE = "None."
# The least room to leave beside the text that can't be cut. With less, an agent would never see what its
# calls return.
_LEAST_ROOM = 900


class DoesNotFit(InvalidInput):
    """The text that can't be cut is too large for the window. `needed` is the least size that would do."""

    def __init__(self, needed: int) -> None:
        super().__init__("The mission and constraints alone do not fit the model's window.")
        self.needed = needed


@dataclass(frozen=True)
class Source:
    """A partition that the agent reads: a line on where it came from, and its value."""

    heading: str
    text: str
    seq: int
    # Whether it states the agent's mission: it is the run's input, or the agent's own item or task.
    mission: bool = False


@dataclass
class Material:
    """Everything that may go into a context.

    Lists run oldest first. The system text, attachments, memory, constraints and pending actions are never
    cut.
    """

    system: str
    sources: list[Source] = field(default_factory=list)
    # The message that shows the images and PDFs among the sources, if there are any.
    attachments: list[Part] = field(default_factory=list)
    memory: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    effects: list[str] = field(default_factory=list)
    # There are effects too old to be among `effects`.
    older_effects: bool = False
    steps: list[str] = field(default_factory=list)
    # Other calls, each with its result's entry. One is listed only if its turn is not shown.
    calls: list[tuple[int, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    subtask: str = ""
    turns: list[list[Part]] = field(default_factory=list)
    # This is the agent's first context, not a rebuild of an earlier one.
    first: bool = False


@dataclass(frozen=True)
class Built:
    """A context that has been laid out, with its limits and what had to be left out of it."""

    parts: list[Part]
    # The size at which the context is next rebuilt, and how much of that is for turns.
    ceiling: int
    room: int
    # For each entry that is shown in part, the characters kept.
    cuts: dict[int, int]
    turns_left_out: int
    compressed: bool


def needs(material: Material) -> int:
    """Return the size of the smallest context that an agent could work in."""
    return _essential(material, [_shortest(source) for source in material.sources]) + _LEAST_ROOM


def build(material: Material, soft: int, hard: int, source_share: float = 0.6) -> Built:
    """Lay out a context of at most `hard` bytes, or raise `DoesNotFit`.

    It stays within `soft` bytes unless the text that can't be cut leaves too little of that. Sources get at
    most `source_share` of the space that this text leaves.
    """
    if needs(material) > hard:
        raise DoesNotFit(needs(material))
    floors = _floors(material, hard)
    essential = _essential(material, floors)
    ceiling = min(hard, max(soft, essential + max(soft // 2, _LEAST_ROOM)))
    spare = min(int((ceiling - essential) * source_share), ceiling - essential - _LEAST_ROOM)
    kept = _kept(material.sources, floors, spare)
    sources = [_shown(source, count) for source, count in zip(material.sources, kept, strict=True)]
    room = left = ceiling - _essential(material, sources)

    # The newest turn gets its space first, since the model has not seen its results yet.
    turns: list[list[Part]] = []
    if material.turns:
        newest = parts.within(parts.admitted(material.turns[-1], room), room * 2 // 3)
        if parts.total(newest) <= room * 5 // 6:
            turns, left = [newest], left - parts.total(newest)
    subtask = parts.clip(_subtask(material, bool(turns)), min(room // (8 if turns else 3), left))
    left -= parts.size(subtask)
    warnings, left = _take(material.warnings, room // 5, left)
    effects, left = _take(material.effects, room // 4, left)
    steps, left = _take(material.steps, room // 10, left)
    # Half the room stays free of old turns, or the next rebuild would come at once.
    for turn in reversed(material.turns[:-1] if turns else []):
        if left - parts.total(turn) < room // 2:
            break
        turns, left = [turn, *turns], left - parts.total(turn)
    recent = [part for turn in turns for part in turn]
    unseen = [line for seq, line in material.calls if not recent or seq < recent[0].ref]
    calls, left = _take(unseen, room // 10 if turns else left, left)

    head = _head(material, sources, effects, steps + calls, warnings, subtask)
    cuts = {s.seq: count for s, count in zip(material.sources, kept, strict=True) if count is not None}
    cuts |= {part.seq: part.ref[1] for part in recent if part.is_cut}
    left_out = len(material.turns) - len(turns)
    unlisted = material.older_effects or len(effects) < len(material.effects)
    system = parts.literal("system", material.system)
    return Built(
        [system, head, *material.attachments, *recent],
        ceiling,
        room,
        cuts,
        left_out,
        bool(cuts or left_out or unlisted),
    )


def _essential(material: Material, sources: list[str]) -> int:
    """Return the size of a context with these sources and only the text that can't be cut."""
    head = _head(replace(material, first=False), sources, [], [], [], "")
    return parts.literal("system", material.system).size + head.size + parts.total(material.attachments)


def _shortest(source: Source) -> str:
    return min(_shown(source, 0), _shown(source, None), key=parts.size)


def _floors(material: Material, hard: int) -> list[str]:
    """Return the least that is shown of each source. A source of the mission stays whole if it can."""
    floors = [_shortest(source) for source in material.sources]
    spare = hard - max(hard // 5, _LEAST_ROOM) - _essential(material, floors)
    for index, source in sorted(enumerate(material.sources), key=lambda pair: len(pair[1].text)):
        more = parts.size(_shown(source, None)) - parts.size(floors[index])
        if source.mission and more <= spare:
            floors[index], spare = _shown(source, None), spare - more
    return floors


def _kept(sources: list[Source], floors: list[str], spare: int) -> list[int | None]:
    """Return how many characters of each source are shown, or None for all of them."""
    wanted = [parts.size(_shown(s, None)) - parts.size(f) for s, f in zip(sources, floors, strict=True)]
    return [
        None if has == wants else parts.fitting(source.text, has)
        for source, has, wants in zip(sources, parts.shares(wanted, spare), wanted, strict=True)
    ]


def _subtask(material: Material, newest_shown: bool) -> str:
    if newest_shown or not material.turns:
        return material.subtask
    told = [
        part.message["content"]
        for part in material.turns[-1]
        if part.message["role"] == "user" and "files" not in part.message
    ]
    return " ".join(["Your last turn is too long to show.", *told, material.subtask])


def _take(lines: list[str], most: int, left: int) -> tuple[list[str], int]:
    """Return the latest lines that fit in both `most` and `left` bytes, and what then remains of `left`."""
    budget = min(most, left)
    taken: list[str] = []
    for line in reversed(lines):
        cost = parts.size(f"- {line}\n")
        if cost > budget:
            break
        taken.append(line)
        budget, left = budget - cost, left - cost
    return taken[::-1], left


def _shown(source: Source, kept: int | None) -> str:
    text = source.text if kept is None else source.text[:kept] + parts.cut_note(source.seq, len(source.text))
    return f"## {source.heading}\n{text}"


def _head(
    material: Material,
    sources: list[str],
    effects: list[str],
    steps: list[str],
    warnings: list[str],
    subtask: str,
) -> Part:
    """Make the user message that holds the sections. A first context leaves its empty sections out."""
    unlisted = material.older_effects or len(effects) < len(material.effects)
    unwarned = len(material.warnings) - len(warnings)
    done = ["Earlier effects are not listed: search them with recall."] * bool(unlisted)
    warned = [f"{unwarned} more warnings did not fit: read again before you act."] * bool(unwarned)
    bodies = [
        "\n\n".join(sources),
        _listed([*done, *effects, *steps]),
        _listed(material.constraints),
        _listed(material.pending),
        _listed([*warned, *warnings]),
        subtask,
    ]
    sections = [
        f"# {heading}\n{body or _NONE}"
        for heading, body in zip(_HEADINGS, bodies, strict=True)
        if body or not material.first
    ]
    if material.memory:
        sections.insert(1, f"# Memory\n{_listed(material.memory)}")
    return parts.literal("user", "\n\n".join(sections if material.first else [_REBUILT, *sections]))


def _listed(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
