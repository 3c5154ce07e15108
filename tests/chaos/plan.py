"""Which faults a seed stands for."""

import random
from dataclasses import dataclass

ANY_TIME = "any_time"
# The harness's own point: the outside service has done the work and has yet to answer.
IN_SERVICE = "in_service"
# The same, for a request from a VM.
IN_GUEST_CALL = "in_guest_call"
BEFORE_THE_RECORD = (IN_SERVICE, IN_GUEST_CALL, "after_call", "after_command")

# A plan takes one of each in this order before it draws by weight, so a short one is broad too.
# The servers weigh little, because nothing moves while one of them is down.
_DECK = [
    (24, "agent", "kill", "after_call"),
    (8, "agent", "kill", IN_SERVICE),
    (14, "agent", "freeze", "after_call"),
    (3, "postgres", "kill", "after_call"),
    (4, "vm", "kill", "after_command"),
    (2, "temporal", "kill", ANY_TIME),
    (8, "agent", "freeze", "after_intent"),
    (2, "vm", "freeze", "after_snapshot"),
    (1, "postgres", "freeze", ANY_TIME),
    (1, "temporal", "freeze", "after_call"),
    (4, "agent", "kill", "after_decision"),
    (8, "agent", "kill", "after_intent"),
    (22, "agent", "kill", ANY_TIME),
    (10, "agent", "freeze", ANY_TIME),
    (4, "agent", "freeze", IN_SERVICE),
    (4, "agent", "kill", "before_intent"),
    (4, "agent", "freeze", "before_intent"),
    (6, "agent", "kill", "after_completion"),
    (2, "agent", "freeze", "after_completion"),
    (4, "agent", "kill", "after_model_reply"),
    (2, "agent", "freeze", "after_model_reply"),
    (4, "agent", "kill", "after_request"),
    (2, "agent", "freeze", "after_request"),
    (2, "agent", "freeze", "after_decision"),
    (4, "agent", "kill", "after_recheck"),
    (2, "agent", "freeze", "after_recheck"),
    (2, "agent", "kill", "before_close"),
    (2, "agent", "freeze", "before_close"),
    (2, "vm", "freeze", "after_command"),
    (4, "vm", "kill", "after_snapshot"),
    (6, "vm", "kill", ANY_TIME),
    (4, "vm", "freeze", ANY_TIME),
    (2, "vmm", "kill", IN_GUEST_CALL),
    (2, "vmm", "kill", "after_command"),
    (4, "vmm", "kill", ANY_TIME),
    (1, "postgres", "freeze", "after_call"),
    (1, "postgres", "kill", "after_intent"),
    (1, "postgres", "kill", "after_decision"),
    (2, "postgres", "kill", ANY_TIME),
    (1, "temporal", "kill", "after_call"),
    (1, "temporal", "kill", "after_completion"),
    (1, "temporal", "freeze", ANY_TIME),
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
        Fault(target, kind, point, chance.uniform(0, 2 * _MEAN_GAP_SECONDS), _seconds(chance, target, kind))
        for _, target, kind, point in cards
    ]


def _seconds(chance, target, kind):
    if kind == "kill":
        return chance.uniform(0, 0.5)
    # Temporal gives up on a silent worker after 5 s. The servers' freezes fall on both sides of that.
    return chance.uniform(7, 9) if target in ("agent", "vm") else chance.uniform(1, 7)
