"""Lays a context out in six sections, within a budget. All sizes are bytes of the request."""

from dataclasses import dataclass, field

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


class DoesNotFit(InvalidInput):
    def __init__(self, needed: int) -> None:
        super().__init__("The mission and constraints alone do not fit the model's window.")
        self.needed = needed


@dataclass(frozen=True)
class Source:
    """A partition that the agent reads: a line on where it came from, and its value."""

    heading: str
    text: str
    seq: int


@dataclass
class Material:
    """Lists run oldest first. The system text, constraints and pending actions are never cut."""

    system: str
    sources: list[Source] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    pending: list[str] = field(default_factory=list)
    effects: list[str] = field(default_factory=list)
    # Effects too old to be among `effects`.
    older_effects: int = 0
    steps: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    subtask: str = ""
    turns: list[list[Part]] = field(default_factory=list)
    first: bool = False


@dataclass(frozen=True)
class Built:
    parts: list[Part]
    # The size at which the context is next rebuilt, and how much of that is for turns.
    ceiling: int
    room: int
    compressed: bool


def build(material: Material, soft: int, hard: int, source_share: float = 0.6) -> Built:
    """A context of at most `hard` bytes, and of at most `soft` unless the essentials crowd that."""
    system = parts.literal("system", material.system)
    floors = [min(_shown(source, 0), _shown(source, None), key=parts.size) for source in material.sources]
    essential = system.size + _head(material, floors, [], [], [], "", worst=True).size
    if essential > hard:
        raise DoesNotFit(essential)
    ceiling = min(hard, max(soft, essential + soft // 2))

    wanted = [
        parts.size(_shown(s, None)) - parts.size(f) for s, f in zip(material.sources, floors, strict=True)
    ]
    given = parts.shares(wanted, int((ceiling - essential) * source_share))
    sources = [
        _shown(source, None if has == wants else parts.fitting(source.text, has))
        for source, has, wants in zip(material.sources, given, wanted, strict=True)
    ]
    room = left = ceiling - essential - sum(given)

    # The turn that the model has not seen the results of comes first.
    turns: list[list[Part]] = []
    if material.turns and parts.total(newest := parts.within(material.turns[-1], room // 2)) <= left:
        turns, left = [newest], left - parts.total(newest)
    warnings, left = _take(material.warnings, room // 5, left)
    effects, left = _take(material.effects, room // 4, left)
    subtask, left = _take(
        [parts.clip(material.subtask, room // 10)] * bool(material.subtask), room // 8, left
    )
    steps, left = _take(material.steps, room // 10, left)
    # Two fifths of the room stay free, or the next rebuild would come at once.
    for turn in reversed(material.turns[:-1] if turns else []):
        if left - parts.total(turn) < room * 2 // 5:
            break
        turns, left = [turn, *turns], left - parts.total(turn)

    recent = [part for turn in turns for part in turn]
    head = _head(material, sources, effects, steps, warnings, "".join(subtask))
    dropped = len(turns) < len(material.turns) or given != wanted
    return Built([system, head, *recent], ceiling, room, dropped or any(part.is_cut for part in recent))


def _take(lines: list[str], most: int, left: int) -> tuple[list[str], int]:
    """The latest lines that fit in `most`, and what remains of `left`."""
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
    worst: bool = False,
) -> Part:
    """A first context leaves its empty sections out. With `worst` they are counted, as they may be filled."""
    unlisted = material.older_effects + len(material.effects) - len(effects)
    unwarned = len(material.warnings) - len(warnings)
    done = [f"{unlisted} earlier effects are not listed: search them with recall."] * bool(unlisted)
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
        if body or worst or not material.first
    ]
    return parts.literal("user", "\n\n".join(sections if material.first else [_REBUILT, *sections]))


def _listed(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
