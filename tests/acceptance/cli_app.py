"""Small pipelines for the tests of the command line."""

from pydantic import BaseModel

from perdure import Agent, Approval, Pipeline, Sandbox, step


class Note(BaseModel):
    text: str


@step
def draft(input: Note) -> str:
    return input.text.upper()


vm = Sandbox(name="vm")
sleeper = Pipeline(
    "sleeper",
    input=Note,
    steps=[Agent("before", sandbox=vm), Approval("sign_off", over=["before"]), Agent("after", sandbox=vm)],
)
shout = Pipeline("shout", input=Note, steps=[draft])
gated = Pipeline("gated", input=Note, steps=[draft, Approval("sign_off", over=["draft"])])
chat = Pipeline("chat", input=Note, steps=[Agent("talker")])
