"""Plays the model for mini-swe-agent, whose one tool is `bash`."""

import re

from perdure.testing import ModelRequest, reply

_MEND = r"sed -i 's|cents \* percent // 100|(cents * percent + 50) // 100|' prices.py"
_DONE = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def script(request: ModelRequest) -> reply.Reply:
    """Choose the next command from the output of the last."""
    output = "".join(request.results)
    if not request.turn:
        command = "python3 -m unittest"
    elif "FAILED" in output and request.turn == 1:
        command = "cat prices.py"
    elif "cents * percent // 100" in output:
        command = f"{_MEND} && python3 -m unittest"
    elif re.search(r"Ran \d+ tests.*OK", output, re.DOTALL):
        command = "git commit -qam 'Round tax to the nearest cent' && git push origin HEAD"
    else:
        command = _DONE
    return reply.call("bash", command=command)
