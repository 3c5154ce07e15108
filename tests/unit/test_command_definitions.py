"""What `Command` and `Allow` refuse when they are defined."""

import pytest

from perdure import Allow, Command, DefinitionError, Model, Pipeline, Sandbox


@pytest.mark.parametrize(
    ("run", "options", "message"),
    [
        (" ", {}, "run takes a shell command"),
        (["ls", 5], {}, "run takes a shell command"),
        ("a\0b", {}, "NUL"),
        ("ls", {"env": {"A B": "1"}}, "no variable's name"),
        ("ls", {"env": {"A": 1}}, "env"),
        ("ls", {"sandbox": "box"}, "a Sandbox"),
        ("ls", {"reads": "input"}, "reads"),
        ("ls", {"reads": ["later"]}, "later"),
        ("ls", {"model": True}, "a model's name"),
        ("ls", {"model": Model("m", api="bedrock")}, "Bedrock"),
        ("ls", {"timeout": -1}, "timeout"),
        ("ls", {"checkpoint_every": "often"}, "checkpoint_every"),
    ],
)
def test_a_bad_command_is_refused(run, options, message):
    with pytest.raises(DefinitionError, match=message):
        Pipeline("p", steps=[Command("c", run, **options)])


def test_a_list_is_a_program_and_its_arguments():
    assert Command("c", ["echo", "$HOME; x"]).run == "echo '$HOME; x'"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"approval": True}, "nothing to approve"),
        ({"methods": ["POST"], "quorum": 2}, "no approval"),
        ({"methods": ["POST"], "approval": "yes"}, "approval"),
        ({"methods": ["POST"], "approval": lambda cents: True}, "cents"),
    ],
)
def test_a_rule_that_could_ask_nobody_is_refused(options, message):
    with pytest.raises(DefinitionError, match=message):
        Sandbox(allow=[Allow("example.test", **options)])
