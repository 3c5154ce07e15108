"""What a Temporal Schedule starts at each tick, and what that tells its activity."""

from perdure.messages.plan import Message

TICK_WORKFLOW = "perdure.tick"
TICK_ACTIVITY = "perdure.tick"


class Tick(Message):
    pipeline: str
    schedule: str
    tenant: str
    # When it was due, in seconds since 1970. The workflow fills this in.
    due: int = 0
