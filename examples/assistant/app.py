"""A personal assistant. It remembers what you tell it, keeps reminders, and has a VM that lasts.

perdure dev perdure.examples.assistant.app
perdure chat assistant
"""

from collections.abc import AsyncIterator

from perdure import Agent, Commitments, Memory, Pipeline, Resident, Sandbox, Wakeup
from perdure.examples.assistant.script import SCRIPT
from perdure.examples.scripted import default_model, scripted_unless_configured

INSTRUCTIONS = """You are one person's assistant. Your input says what woke you.
- A message: answer it briefly. Remember lasting facts and preferences, in the user's exact words.
  Use `remind` for whatever should happen later. Keep files in your VM, where they last.
- A commitment: its time has come, so tell the user now.
- The schedule `morning`: list your open commitments."""


async def lifespan() -> AsyncIterator[None]:
    with scripted_unless_configured(SCRIPT):
        yield


help_out = Pipeline(
    "assist",
    input=Wakeup,
    steps=[
        Agent(
            "helper",
            instructions=INSTRUCTIONS,
            tools=[Memory(), Commitments()],
            sandbox=Sandbox(),
            model=default_model(),
        )
    ],
)

assistant = Resident("assistant", help_out, schedules={"morning": "0 8 * * *"})
