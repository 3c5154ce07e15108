"""CONTRIBUTING.md is true of the code: a tool call takes the path that it says, and its new step works."""

import re
import shutil
import sys
import threading
from datetime import datetime
from pathlib import Path

from perdure import Agent, Pipeline, tool
from perdure.testing import reply
from tests.docs.pages import ROOT, fences
from tests.waiting import open_request

PAGE = ROOT / "CONTRIBUTING.md"
APP = """
from datetime import datetime
from perdure import Approval, Pipeline, step
from perdure.definitions.stamps import Stamp

@step
def year(reached: datetime) -> int:
    return reached.year

stamped = Pipeline("stamped", steps=[Stamp("reached"), Approval("ok", over=["reached"]), year])
"""


def test_every_path_that_the_page_names_exists():
    added = {block.info.split()[1] for block in fences(PAGE, "python")}
    named = set(re.findall(r"`((?:activities|workflows|perdure|tests)/[\w/.]+)`", PAGE.read_text())) - added
    assert len(named) > 15
    assert [path for path in named if not (ROOT / path).exists()] == []


async def test_a_tool_call_goes_through_the_listed_functions_in_order(harness, client, model):
    walk = PAGE.read_text().split("## One tool call")[1].split("\n## ")[0]
    listed = re.findall(r"\| `([\w/]+\.py)` \| `(\w+)` \|", walk)
    assert len(set(re.findall(r"[\w/]+\.py", walk))) <= 12
    entered = []

    def note(frame, event, argument):
        if event == "call" and frame.f_code.co_name in names:
            entered.append((frame.f_code.co_filename, frame.f_code.co_name))

    @tool(effect="once", approval=True)
    async def pay() -> str:
        return "receipt"

    names = {name for _, name in listed}
    model.script = [reply.call("pay"), "Paid."]
    threading.setprofile(note)
    sys.setprofile(note)
    try:
        async with harness.serve(Pipeline("order", steps=[Agent("clerk", tools=[pay])])):
            run = await client.start("order")
            await client.approve((await open_request(run)).id)
            assert await run.result(60) == "Paid."
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    remaining = iter(entered)
    reached = [
        (module, name)
        for module, name in listed
        if any(file.endswith(module) and function == name for file, function in remaining)
    ]
    assert (len(listed), reached) == (10, listed)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


async def test_the_new_kind_of_step_runs_and_is_rolled_back(harness, client, tmp_path):
    package = Path(shutil.copytree(ROOT / "perdure", tmp_path / "perdure"))
    for block in fences(PAGE, "python"):
        (package / block.info.split()[1].removeprefix("perdure/")).write_text(block.content)
    edit(package / "messages/plan.py", '"sequence", ', '"stamp", "sequence", ')
    registry = package / "activities/registry.py"
    edit(registry, "from typing", "from perdure.activities.steps import stamp\nfrom typing")
    edit(
        registry,
        '        case "step":',
        '        case "stamp":\n            return stamp\n        case "step":',
    )
    (tmp_path / "app.py").write_text(APP)
    await harness.worker(tmp_path / "app.py", env={"PYTHONPATH": str(tmp_path), "PYTHONSAFEPATH": "1"})

    run = await client.start("stamped")
    first = await open_request(run)
    await run.rollback("reached")
    second = await open_request(run)
    times = [datetime.fromisoformat(each.arguments["reached"]) for each in (first, second)]
    assert times[0] < times[1]
    await client.approve(second.id)
    assert await run.result(60) == times[1].year
