"""A pipeline's contracts as JSON Schema and as a diagram."""

import json
import re

import jsonschema
import pytest
import typer
from pydantic import BaseModel, create_model
from typer.testing import CliRunner

from perdure import Agent, Approval, Choose, Each, NotFound, Parallel, Pipeline, Team, check, step
from perdure.client.contracts import json_schema, mermaid
from perdure.workers.cli.contracts import commands

Order = create_model("Order", lines=(list[create_model("Line", item=(str, ...))], ...))
# Another model of the same name, with other fields.
Bill = create_model("Bill", lines=(list[create_model("Line", cents=(int, ...))], ...))


class Odd(BaseModel, title='a "quoted" <b>|title'):
    pass


@check
def sound(bill: Bill) -> bool:
    return True


@step
def end(bill: Bill) -> Odd:
    return Odd()


def route(input: Order) -> str:
    return "small"


SHOP = Pipeline(
    "shop",
    input=Order,
    migrations={"bill": [dict]},
    steps=[
        Parallel(
            Agent("bill", writes=Bill), Each("lines", over="input.lines", steps=[Agent("price", writes=int)])
        ),
        sound,
        Choose("size", by=route, cases={"small": [Agent("quick")], 'say "big"': [Agent("slow")]}),
        Team("crew", lead=Agent("boss"), workers=[Agent("hand")]),
        Approval("sign_off", over=["bill"]),
        end,
    ],
)


def test_the_schema_validates_a_runs_state():
    schema = json_schema(SHOP.describe())
    jsonschema.Draft202012Validator.check_schema(schema)
    state = {"input": {"lines": [{"item": "pen"}]}, "bill": {"lines": [{"cents": 5}]}, "lines": [5]}
    jsonschema.validate(state, schema)
    with pytest.raises(jsonschema.ValidationError, match="'cents' is a required"):
        jsonschema.validate(state | {"bill": state["input"]}, schema)
    about = schema["properties"]["bill"]["x-perdure"]
    assert about == {"version": 2, "owner": "bill", "readers": ["sound", "sign_off", "end"]}


def test_the_diagram_has_every_step_its_order_and_its_reads():
    text = mermaid(SHOP.describe())
    ids = {name: id for id, name in re.findall(r'(s\d+) ?[\[({/]+"\w+ (\w+)', text)}
    assert ids.keys() == SHOP.plan.steps.keys()
    lines = [line.strip() for line in text.splitlines()]
    for source, target in [("bill", "sound"), ("lines", "sound"), ("boss", "hand"), ("sign_off", "end")]:
        assert f"{ids[source]} --> {ids[target]}" in lines
    assert f'{ids["bill"]} -.->|"Bill v2"| {ids["end"]}' in lines
    assert lines.count("end") == text.count("subgraph") == 3
    assert "<b>" not in text
    assert all(line.count('"') in (0, 2) for line in lines)


def test_the_command_reads_an_app_with_no_stack(tmp_path):
    app = tmp_path / "contracts_app.py"
    app.write_text(
        "from perdure import Agent, Pipeline\none = Pipeline('one', steps=[Agent('a', writes=int)])"
    )
    cli = typer.Typer()
    cli.add_typer(commands)

    def run(*arguments):
        return CliRunner().invoke(cli, ["contracts", "--app", str(app), *arguments], catch_exceptions=False)

    assert json.loads(run().stdout)["properties"]["a"]["type"] == "integer"
    assert json.loads(run("one", "--mermaid", "--json").stdout)["mermaid"].startswith("flowchart TD\n")
    with pytest.raises(NotFound, match="There are: one"):
        run("two")
