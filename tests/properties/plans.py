"""Makes pipelines from every kind of step, and keeps its own account of which approvals cover each effect."""

import itertools
from dataclasses import dataclass, replace

from hypothesis import strategies as st

from perdure import (
    Agent,
    Approval,
    Board,
    Call,
    Choose,
    Each,
    Parallel,
    Pipeline,
    Repeat,
    Swarm,
    Team,
    Wait,
    check,
    step,
    tool,
)
from perdure.testing import reply

READS = ("payee", "price")
LARGE = 1000
_SCOPES = st.sets(st.sampled_from([*READS, "input", "total"]), min_size=1, max_size=2).map(sorted)
_APPROVALS = st.tuples(st.just("approval"), _SCOPES)
_EFFECTS = st.sampled_from(["effect", "gated", "agent", "team", "swarm", "board"]).map(lambda kind: (kind,))
_OTHERS = st.sampled_from(["event", "timer", "check", "pure"]).map(lambda kind: (kind,))
_LEAVES = st.one_of(_APPROVALS, _EFFECTS, _OTHERS, st.just(("event",)))


def _holders(inner):
    body = st.lists(inner, min_size=1, max_size=2)
    return st.one_of(
        st.tuples(st.sampled_from(["each", "repeat"]), body),
        st.tuples(st.just("parallel"), body, body),
        st.tuples(st.just("choose"), st.sampled_from(["input", "total"]), body, st.lists(inner, max_size=1)),
    )


_STEPS = _LEAVES | _holders(_LEAVES | _holders(_LEAVES))
# An approval comes first and an effect last, or most plans would have nothing to show.
PLANS = st.builds(
    lambda first, middle, last: [first, *middle, last],
    _APPROVALS | _holders(_APPROVALS),
    st.lists(_STEPS, min_size=1, max_size=3),
    _EFFECTS | _holders(_EFFECTS),
)
KINDS = {"approval", "effect", "gated", "agent", "team", "swarm", "board", "event", "timer", "check", "pure"}
KINDS |= {"each", "repeat", "parallel", "choose"}


@dataclass(frozen=True)
class Place:
    # The `Each` steps around, and for each `Choose` around, whether it is the case for a large amount.
    eaches: tuple[str, ...] = ()
    needs_large: tuple[bool, ...] = ()


@dataclass(frozen=True)
class Cover:
    approval: str
    over: list[str]
    place: Place


class Built:
    """`effects` maps each call's key to the world as the call found it."""

    def __init__(self, shape, world, local):
        self.world, self.effects, self.kinds = world, {}, set()
        # For each step that makes effects: where it stands, and the approvals on the way to it.
        self.covered = {}
        self._numbers = itertools.count()

        @step
        def total(input: int) -> int:
            return input

        reads = [step(effect="read", name=name)(self._reader(name)) for name in READS]
        steps, _ = self._sequence(shape, Place(), [])
        self.pipeline = Pipeline("p", input=int, steps=[*reads, total, *steps], local_activities=local)

    def _reader(self, name):
        return lambda: self.world[name]

    def act(self, call: Call) -> str:
        self.effects[call.key] = dict(self.world)
        return "done"

    def act_on_price(self, call: Call, price: int) -> str:
        return self.act(call)

    def _sequence(self, shapes, place, covers):
        steps = []
        for shape in shapes:
            made, covers = self._step(shape, place, covers)
            steps += made
        return steps, covers

    def _step(self, shape, place, covers):
        kind, *parts = shape
        name = f"{kind}{next(self._numbers)}"
        self.kinds.add(kind)
        match kind:
            case "approval":
                return [Approval(name, over=parts[0])], [*covers, Cover(name, parts[0], place)]
            case "each":
                steps, covers = self._sequence(parts[0], replace(place, eaches=(*place.eaches, name)), covers)
                return [Each(name, over=lambda: [0, 1], item=f"{name}_item", steps=steps)], covers
            case "repeat":
                steps, covers = self._sequence(parts[0], place, covers)
                return [Repeat(name, steps=steps, limit=2)], covers
            case "parallel":
                (one, first), (other, second) = (self._sequence(part, place, covers) for part in parts)
                return [Parallel(one, other)], first + second[len(covers) :]
            case "choose":
                (one, first), (other, second) = (
                    self._sequence(part, replace(place, needs_large=(*place.needs_large, large)), covers)
                    for part, large in zip(parts[1:], (True, False), strict=True)
                )
                by = {"input": lambda input: input > LARGE, "total": lambda total: total > LARGE}[parts[0]]
                return [Choose(name, by=by, cases={True: one, False: other})], first + second[len(covers) :]
        self.covered[name] = place, covers
        return self._leaf(kind, name), covers

    def _leaf(self, kind, name):
        tools = [tool(effect="idempotent")(self.act)]
        match kind:
            case "effect":
                return [step(effect="once", name=name)(self.act)]
            case "gated":
                return [step(effect="once", name=name, approval=True)(self.act_on_price)]
            case "agent":
                return [Agent(name, tools=tools)]
            case "team":
                return [Team(f"{name}_", lead=Agent(f"lead_{name}"), workers=[Agent(name, tools=tools)])]
            case "swarm":
                agents = [Agent(f"first_{name}"), Agent(name, tools=tools)]
                return [Swarm(f"{name}_", agents=agents, edges={f"first_{name}": [name]})]
            case "board":
                return [Agent(name, tools=[*tools, Board(name)]), Board(name).snapshot(f"{name}_")]
            case "event":
                return [Wait(name, event=bool)]
            case "timer":
                return [Wait(name, timeout=0.01)]
            case "check":
                return [check(name=name)(lambda input: input > 0)]
        return [step(name=name)(lambda: None)]


def script(request):
    role, _, name = request.agent.rpartition("_")
    if request.turn:
        return "done"
    if role == "lead":
        return reply.call("delegate", tasks=[{"worker": name, "task": "Act."}])
    return reply.call(f"handoff_to_{name}", note="Act.") if role else reply.call("act")
