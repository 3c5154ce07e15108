"""A secret in a value reaches the code that declares it, and shows nowhere else."""

import logging
from uuid import uuid4

import pytest
from pydantic import BaseModel, Secret, SecretStr, field_serializer

from perdure import Agent, Approval, InvalidInput, Pipeline, ToolError, Wait, step, tool
from perdure.client.temporal import connect_temporal
from perdure.testing import reply
from tests.searching import Histories, tables_holding
from tests.waiting import has_status, open_request


class Login(BaseModel):
    user: str
    password: SecretStr


class Card(BaseModel):
    number: Secret[str]

    @field_serializer("number")
    def revealed(self, number):
        return number.get_secret_value()


async def everything_shown(harness, us, run, model, caplog):
    """What people, models, logs, Temporal and a dump of the database can see of a run."""
    http, console = await us.http(), await us.signed_in("approver")
    ledger = await run.ledger()
    pages = [f"/runs/{run.id}{tab}" for tab in ("", "?everything=true", "/state", "/lineage", "/entries")]
    pages += [f"/inbox/{entry.facts['request']}" for entry in ledger if entry.kind == "request"]
    answers = [await console.get(page) for page in pages]
    answers += [await http.get(f"/v1/runs/{run.id}{route}") for route in ("", "/ledger?limit=1000", "/state")]
    assert {answer.status_code for answer in answers} == {200}
    texts = [answer.text for answer in answers] + [request.text for request in model.requests]
    return "\n".join([*texts, repr(ledger), repr(await run.effects()), caplog.text])


@pytest.mark.parametrize("as_instance", [False, True], ids=["json", "instance"])
async def test_a_secret_arrives_and_is_never_shown(harness, us, model, caplog, as_instance):
    caplog.set_level(logging.DEBUG, "perdure")
    mark = uuid4().hex
    got = []

    def login(name):
        return (Login if as_instance else dict)(user="ada", password=f"{name}-{mark}")

    @tool(effect="read")
    def wallet() -> Login:
        return login("tool")

    @step(effect="read")
    def card() -> Card:
        return (Card if as_instance else dict)(number=f"card-{mark}")

    @step(effect="once")
    def renewed() -> Login:
        raise ConnectionError

    @step(effect="once", approval=True)
    def use(input: Login, card: Card, second: Login, renewed: Login) -> None:
        held = [input.password, card.number, second.password, renewed.password]
        got.extend(each.get_secret_value() for each in held)
        raise ToolError(f"{got[0]} was not accepted")

    agent = Agent("agent", reads=["card"], tools=[wallet])
    steps = [card, agent, Wait("second", event=Login), renewed, Approval("ok", over=["input", "card"]), use]
    model.script = [reply.call("wallet"), "done"]
    async with harness.serve(Pipeline("p", input=Login, steps=steps)):
        run = await us.client.start("p", login("input"))
        with pytest.raises(InvalidInput, match="user"):
            await run.send("second", {"password": f"refused-{mark}"}, wait=60)
        await run.send("second", login("event"))
        doubt = await open_request(run)
        await us.client.resolve(doubt.id, happened=login("resolved"))
        sign_off = await open_request(run, doubt)
        assert sign_off.arguments["input"] == {"user": "ada", "password": "**********"}
        await us.client.approve(sign_off.id)
        await us.client.approve((await open_request(run, doubt, sign_off)).id)
        await has_status(run, "failed")

        fork = await run.fork(harness.unique("fork"), at="use", effects=True)
        await us.client.approve((await open_request(fork)).id)
        await has_status(fork, "failed")
    assert got == [f"{name}-{mark}" for name in ("input", "card", "event", "resolved")] * 2
    for each in (run, fork):
        assert mark not in await everything_shown(harness, us, each, model, caplog)
    assert await tables_holding(harness.stack, mark) == set()
    assert (
        await Histories(await connect_temporal(harness.settings), harness.task_queue).holding(mark) == set()
    )


async def test_a_secret_that_has_changed_voids_an_approval_without_being_shown(harness, us):
    world = {"iban": "DE-first"}

    @step(effect="read")
    def iban() -> SecretStr:
        return SecretStr(world["iban"])

    pipeline = Pipeline("p", output="iban", steps=[iban, Approval("ok", over=["iban"])])
    async with harness.serve(pipeline):
        run = await us.client.start(pipeline)
        first = await open_request(run)
        world["iban"] = "DE-second"
        await us.client.approve(first.id)
        second = await open_request(run, first)
        assert [change["name"] for change in second.changes] == ["iban"]
        assert "DE-" not in second.model_dump_json()
        await us.client.approve(second.id)
        assert (await run.result(60)).get_secret_value() == "DE-first"
        with pytest.raises(InvalidInput, match="mask"):
            await run.fork(harness.unique("fork"), values={"iban": "**********"})
