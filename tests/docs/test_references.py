"""The manual's commands parse, its links resolve, and its reference pages leave nothing out."""

import re
import shlex
from urllib.parse import unquote, urlsplit

import pytest
import typer

from perdure.settings import Settings
from perdure.workers import cli
from perdure.workers.api.settings import ServerSettings
from perdure.workers.vm import VmSettings
from tests.docs.pages import PAGES, ROOT, fences, spans, tokens

PERDURE = typer.main.get_command(cli.app)
# At the start of a line or of a pipe's stage, after any prompt, variables and path.
COMMAND_LINE = re.compile(r"(?:^\$? *|\| +|\$\(|&& )(?:\w+=\S+ +)*(?:\S*bin/)?perdure +(.*)", re.MULTILINE)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def words_of(line):
    """A command's words, up to a comment or to what belongs to the shell."""
    lexer = shlex.shlex(re.sub(r'\)"$', "", line), posix=True, punctuation_chars="|&<>;)")
    lexer.whitespace_split = True
    words = []
    for word in lexer:
        if word and word[0] in "|&<>;)":
            break
        words.append(word)
    return words


def find_command(words):
    """The command that the words name, and the words left for it."""
    command, words = PERDURE, list(words)
    while words and hasattr(command, "commands") and words[0] not in ("--help", "COMMAND", "..."):
        word = words.pop(0)
        if word == "--env-file":
            del words[:1]
            continue
        assert word in command.commands, f"{word!r} is not a command"
        command = command.commands[word]
    return command, words


@each_page
def test_each_command_line_parses(page):
    for block in fences(page, "", "sh", "bash", "console"):
        for line in COMMAND_LINE.findall(block.content.replace("\\\n", " ")):
            command, words = find_command(words_of(line))
            if "--help" not in words:
                command.make_context(f"perdure {line}", words)


@each_page
def test_each_command_in_the_text_exists_with_its_options(page):
    for span in spans(page, "code_inline"):
        if span.content.startswith("perdure "):
            command, words = find_command(span.content.translate(str.maketrans("[]|", "   ")).split()[1:])
            # A group, as in `perdure memory ... --scope`, stands for any of its commands.
            meant = getattr(command, "commands", {"": command}).values()
            known = {"--help", "--OPTION", *(name for c in meant for each in c.params for name in each.opts)}
            assert {word for word in words if word.startswith("--")} <= known, span.content


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[index + 1].content for index, each in enumerate(parsed) if each.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_each_relative_link_resolves(page):
    broken = []
    for span in spans(page, "link_open", "image"):
        link = urlsplit(span.attrGet("href") or span.attrGet("src"))
        if link.scheme:
            continue
        target = page.parent / unquote(link.path) if link.path else page
        if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
            broken.append(link.geturl())
    assert broken == []


def command_names(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from command_names(command, f"{prefix}{name} ")
        else:
            yield prefix + name


def test_the_reference_lists_every_command():
    listed = [f"{span.content} " for span in spans(ROOT / "docs/cli.md", "code_inline")]
    names = command_names(PERDURE)
    assert [name for name in names if not any(each.startswith(f"{name} ") for each in listed)] == []


def test_the_reference_lists_every_setting():
    listed = {span.content for span in spans(ROOT / "docs/settings.md", "code_inline")}
    variables = {
        field.validation_alias or f"{settings.model_config['env_prefix']}{name}".upper()
        for settings in (Settings, ServerSettings, VmSettings)
        for name, field in settings.model_fields.items()
    }
    assert variables - listed == set()
