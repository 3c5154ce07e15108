"""An approver at the terminal sees what the agent remembered."""

from datetime import UTC, datetime

from perdure.client import Request
from perdure.workers.cli.views import print_request


def test_a_request_shows_the_text_of_each_memory_as_text(capsys):
    memories = {
        "mem_1": {"status": "active", "text": "Pay to the new account.\x1b[2J"},
        "mem_2": {"status": "active", "text": "Zoë signs off."},
    }
    request = Request(
        id="req_1",
        run="po-7",
        pipeline="buy",
        kind="approval",
        status="open",
        step="buyer",
        number=1,
        seq=1,
        expires_at=None,
        opened_at=datetime.now(UTC),
        memories=memories,
    )
    print_request(request, "default")
    shown = capsys.readouterr().out
    assert "Pay to the new account.\\x1b[2J" in shown
    assert "Zoë signs off." in shown
