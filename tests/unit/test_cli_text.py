"""JSON on its way into the command line, and text on its way out."""

import pytest

from perdure.errors import InvalidInput
from perdure.workers.cli import terminal
from perdure.workers.cli.arguments import MAX_JSON_BYTES, read_json

SAVED = '{\r\n  "item": "café"\r\n}\r\n'
HOSTILE = "[red]a[/red] :smile: \x1b]0;title\x07 \x9b2J \rb \u202e \ud83d é"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    file = tmp_path / "entrée.json"
    file.write_bytes(SAVED.encode(encoding))
    assert read_json(f"@{file}", "--input") == {"item": "café"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (SAVED.encode("cp1252"), "Save it as UTF-8"),
        (b"", "It is empty"),
        (b"// a note\n{}", "near '// a note"),
        (b'{"cents": NaN}', "NaN is not a finite number"),
        (b'{"cents": 1e999}', "1e999 is not a finite number"),
        (b'{"cents": 1, "cents": 1000}', "'cents' appears twice"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * (MAX_JSON_BYTES + 1), "larger than 16 MiB"),
    ],
    ids=["cp1252", "empty", "comment", "nan", "overflow", "twice", "deep", "large"],
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, cause):
    file = tmp_path / "input.json"
    file.write_bytes(content)
    with pytest.raises(InvalidInput, match=rf"input\.json .*{cause}"):
        read_json(f"@{file}", "--input")


def test_a_missing_file_or_a_missing_at_sign_is_explained(tmp_path):
    with pytest.raises(InvalidInput, match="No such file"):
        read_json(f"@{tmp_path}/absent.json", "--input")
    with pytest.raises(InvalidInput, match="To read a file, write @"):
        read_json(__file__, "--input")


@pytest.mark.parametrize(
    "show",
    [
        terminal.say,
        terminal.print_error,
        terminal.print_json,
        lambda text: terminal.print_fields({"Result": {"nested": text}}),
        lambda text: terminal.print_fields({text: "value"}),
        lambda text: terminal.print_table(["a"], [[text]], empty=""),
    ],
)
def test_text_stays_text(capsys, show):
    show(HOSTILE)
    shown = "".join(capsys.readouterr())
    assert "[red]a[/red] :smile:" in shown
    assert shown.replace("\n", "").isprintable()
