"""An argument of the wrong type is refused when it is defined, by its name."""

import threading
from collections.abc import Callable

import pytest
from pydantic import BaseModel, ConfigDict

from perdure import (
    Agent,
    Allow,
    Approval,
    Board,
    Choose,
    Constraint,
    Context,
    DefinitionError,
    Each,
    Mcp,
    Memory,
    Model,
    Pipeline,
    Repeat,
    Resident,
    Sandbox,
    Swarm,
    Team,
    Wait,
    check,
    step,
    tool,
)


def nothing() -> None: ...


STEPS = [step(nothing)]
AGENT = Agent("a")
# How to make each definition, and for each argument the values that it must refuse.
WRONG = {
    lambda **given: Agent("a", **given): {
        "model": [[], [Model("x"), 5], {"name": "x"}, 5],
        "tools": [tool(effect="pure")(nothing), "pay", None, 5],
        "reads": ["order", None, 5, [5]],
        "context": [1000, {"cap": 5}],
        "ask": ["no"],
        "notes": ["no"],
        "sees_input": ["no"],
        "version": [[1]],
        "max_turns": [True, "5"],
        "writes": [5, "Order", [int], {"cents": int}],
    },
    lambda **given: Model(**given): {
        "name": [["a", "b"], 5],
        "base_url": [5],
        "api_key_env": [["KEY"], 5],
        "api": ["claude", 5],
        "headers": [["X-Team"], {"X-Team": 5}, {"X-Team": "a\r\nX-Other: b"}, {"X Team": "a"}],
        "stream": ["yes"],
        "price": ["3", {"input": 3}],
        "params": [["a"], {"seed": object()}, {5: 1}],
        "timeout": ["5", True],
        "window": [1.5],
    },
    lambda **given: Context(**given): {"share": ["half", None]},
    lambda **given: Pipeline("p", **{"steps": STEPS} | given): {
        "steps": ["abc", STEPS[0]],
        "input": [5, {"cents": int}],
        "output": [["a"], STEPS[0]],
        "description": [5],
        "constraints": [5, Constraint("a"), None],
        "version": [[1]],
        "policy": [{"a": 1}],
        "max_turns": ["5", []],
        "local_activities": ["no"],
        "undo_on_failure": ["no"],
        "migrations": [[dict], {"input": dict}, {"input": [5]}],
    },
    lambda **given: tool(**{"effect": "read"} | given)(nothing): {
        "counts": ["cents"],
        "name": [5, []],
        "approval": ["yes", 5],
        "retries": [True],
        "roles": [5],
    },
    lambda **given: check(**given)(nothing_bool): {"roles": [5, "finance"]},
    lambda **given: Approval("ok", **given): {"over": [5, STEPS], "description": [5], "expires": ["1d"]},
    lambda **given: Each("e", **{"over": "input", "steps": STEPS} | given): {
        "over": [[1]],
        "steps": ["abc", 5],
    },
    lambda **given: Repeat("r", **{"limit": 1, "steps": STEPS} | given): {
        "until": [False, "x"],
        "steps": [5],
    },
    lambda **given: Choose("c", **{"by": nothing, "cases": {None: []}} | given): {"cases": [{1: "abc"}]},
    lambda **given: Wait("w", **given): {"event": ["delivered", True]},
    lambda **given: Team("t", **{"lead": AGENT, "workers": [Agent("b")]} | given): {"workers": [AGENT]},
    lambda **given: Swarm("s", agents=[AGENT], **given): {"edges": [[("a", "a")], None]},
    lambda **given: Constraint("text", **given): {"agent": [AGENT], "tools": [STEPS[0]], "allows": [False]},
    lambda **given: Sandbox(**given): {"warmup": [["ls"]], "allow": [[5], Allow("a.test")], "pip": [5]},
    lambda **given: Allow(**{"host": "a.test"} | given): {"host": [["a"]], "secret": [5], "header": [None]},
    lambda **given: Board(**given): {"entities": [5]},
    lambda **given: Memory(**given): {"user_field": [["text"]]},
    lambda **given: Mcp("m", **{"command": ["x"]} | given): {
        "env": [["A=1"], {"A": 1}],
        "secrets": [["KEY"]],
        "tools": [["pay"], {"pay": "once"}],
        "cwd": [5],
    },
    lambda **given: Mcp("m", **{"url": "http://127.0.0.1/"} | given): {"url": [5], "token": [5]},
    lambda **given: Resident("r", Pipeline("p", steps=STEPS), **given): {
        "schedules": [["0 8 * * *"]],
        "timezone": [5],
    },
}


def nothing_bool() -> bool: ...


@pytest.mark.parametrize(
    ("define", "name", "value"),
    [
        pytest.param(define, name, value, id=f"{name}-{type(value).__name__}")
        for define, arguments in WRONG.items()
        for name, values in arguments.items()
        for value in values
    ],
)
def test_a_wrong_type_is_refused_by_name(define, name, value):
    with pytest.raises(DefinitionError, match=name):
        define(**{name: value})


def test_a_generator_of_tools_loses_none():
    assert list(Agent("a", tools=map(tool(effect="pure"), [nothing])).tools) == ["nothing"]


def test_a_field_that_can_never_be_stored_is_named_when_it_is_defined():
    class Line(BaseModel):
        model_config = ConfigDict(arbitrary_types_allowed=True)
        done: threading.Event

    class Order(BaseModel):
        lines: list[Line]

    def pay(cents: int, notify: Callable[[], None]) -> None: ...

    with pytest.raises(DefinitionError, match=r"'lines\.done'"):
        Agent("a", writes=Order)
    with pytest.raises(DefinitionError, match="'notify'"):
        tool(effect="once")(pay)
