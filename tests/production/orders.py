"""What the model does with an order of the app here, and what the bank must have seen of it."""

import asyncio
import re

from perdure.testing import reply

SECRET = "the bank's password"


async def script(request):
    """An input of "N turns" only files N records. Any other is an order, which is paid and shipped."""
    if turns := re.search(r"(\d+) turns", request.text):
        return reply.call("file_record", n=request.turn) if request.turn < int(turns[1]) else "done"
    steps = [
        reply.call("file_record", n=0),
        reply.call("pay", cents=500),
        reply.call("ship"),
        reply.call("file_record", n=1),
    ]
    if "in a VM" in request.text:
        steps = [
            reply.call("shell", command="echo done > /workspace/a"),
            *steps,
            reply.call("shell", command="cat /workspace/a"),
        ]
    # As a real model would, so that calls are under way whenever a process is killed.
    await asyncio.sleep(0.5)
    if request.turn < len(steps):
        return steps[request.turn]
    return "done" if "in a VM" not in request.text or "done" in request.results[-1] else "The file was lost."


def assert_paid_and_shipped_once(bank, run_id):
    lines = (bank / run_id).read_text().splitlines()
    assert [line.split()[2:] for line in lines if line.startswith("pay")] == [["500", str(len(SECRET))]], (
        run_id
    )
    assert len({line for line in lines if line.startswith("ship")}) == 1, run_id
