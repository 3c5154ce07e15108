"""Which faults a seed stands for."""

import random
from dataclasses import dataclass

ANY_TIME = "any_time"
# The harness's own point: the outside service has done the work and has yet to answer.
IN_SERVICE = "in_service"
# The same, for a request from a VM.
IN_GUEST_CALL = "in_guest_call"
BEFORE_THE_RECORD = (IN_SERVICE, IN_GUEST_CALL, "after_call", "after_command")

# The kinds of fault, each with the least and the most seconds for which its process is away.
_SECONDS = {
    "kill": (0, 0.3),
    # A kill after which the server stays down.
    "outage": (3, 7),
    # Temporal gives up on a silent worker after 5 s, so another takes over from a frozen one.
    "freeze": (7, 8),
    # A freeze too short for that. Past 1 s, a worker looks whether it has been superseded.
    "pause": (0.2, 2),
}
KILLS = ("kill", "outage")
LONGEST_FREEZE_SECONDS = _SECONDS["freeze"][1]

# A plan takes one of each in this order before it draws by weight, so a short one is broad too.
# Long faults weigh little: nothing moves while a server is away, and only one worker of two can be frozen.
_DECK = [
    (32, "agent", "kill", "after_call"),
    (16, "agent", "kill", IN_SERVICE),
    (6, "agent", "freeze", "after_call"),
    (2, "postgres", "outage", "after_call"),
    (4, "vm", "kill", "after_command"),
    (2, "temporal", "kill", ANY_TIME),
    (3, "agent", "freeze", "after_intent"),
    (1, "vm", "freeze", "after_snapshot"),
    (0.5, "postgres", "freeze", ANY_TIME),
    (0.5, "temporal", "freeze", "after_call"),
    (6, "agent", "kill", "after_decision"),
    (10, "agent", "kill", "after_intent"),
    (20, "agent", "kill", ANY_TIME),
    (1, "agent", "freeze", ANY_TIME),
    (2, "agent", "freeze", IN_SERVICE),
    (5, "agent", "kill", "before_intent"),
    (1, "agent", "freeze", "before_intent"),
    (8, "agent", "kill", "after_completion"),
    (0.5, "agent", "freeze", "after_completion"),
    (4, "agent", "kill", "after_model_reply"),
    (0.5, "agent", "freeze", "after_model_reply"),
    (5, "agent", "kill", "after_request"),
    (0.5, "agent", "freeze", "after_request"),
    (0.5, "agent", "freeze", "after_decision"),
    (4, "agent", "kill", "after_recheck"),
    (0.5, "agent", "freeze", "after_recheck"),
    (3, "agent", "kill", "before_close"),
    (0.5, "agent", "freeze", "before_close"),
    (16, "agent", "pause", "after_call"),
    (10, "agent", "pause", IN_SERVICE),
    (10, "agent", "pause", "after_intent"),
    (8, "agent", "pause", "before_intent"),
    (16, "agent", "pause", ANY_TIME),
    (1, "vm", "freeze", "after_command"),
    (4, "vm", "kill", "after_snapshot"),
    (14, "vm", "kill", ANY_TIME),
    (2, "vm", "freeze", ANY_TIME),
    (24, "vm", "pause", ANY_TIME),
    (2, "vmm", "kill", IN_GUEST_CALL),
    (2, "vmm", "kill", "after_command"),
    (4, "vmm", "kill", ANY_TIME),
    (0.5, "postgres", "freeze", "after_call"),
    (2, "postgres", "kill", "after_call"),
    (1, "postgres", "kill", "after_intent"),
    (1, "postgres", "kill", "after_decision"),
    (2, "postgres", "kill", ANY_TIME),
    (1, "postgres", "outage", IN_SERVICE),
    (1, "postgres", "outage", ANY_TIME),
    (4, "postgres", "pause", "after_call"),
    (4, "postgres", "pause", ANY_TIME),
    (1, "temporal", "kill", "after_call"),
    (1, "temporal", "kill", "after_completion"),
    (0.5, "temporal", "freeze", ANY_TIME),
    (3, "temporal", "pause", "after_call"),
    (3, "temporal", "pause", ANY_TIME),
]
_MEAN_GAP_SECONDS = 0.8


@dataclass(frozen=True)
class Fault:
    target: str
    kind: str
    point: str
    # From the fault before it until this one is due.
    gap: float
    # How long the process stays frozen, or dead.
    seconds: float


def plan(seed, count, only=None):
    chance = random.Random(seed)
    deck = [card for card in _DECK if card[1].startswith(only or "")]
    cards = deck[:count]
    cards += chance.choices(deck, [card[0] for card in deck], k=count - len(cards))
    chance.shuffle(cards)
    return [
        Fault(target, kind, point, chance.uniform(0, 2 * _MEAN_GAP_SECONDS), chance.uniform(*_SECONDS[kind]))
        for _, target, kind, point in cards
    ]
