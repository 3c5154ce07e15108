"""`perdure demo`: starts a stack, runs the procurement pipeline on it, and tells what happens."""

import time
from pathlib import Path

from perdure import vmhost
from perdure.client import Request, RunHandle, connect
from perdure.definitions import App
from perdure.examples import demos
from perdure.examples.procurement import app as example
from perdure.examples.procurement.bank import open_bank
from perdure.examples.procurement.narration import describe, dollars
from perdure.workers.cli import building
from perdure.workers.cli.terminal import say

PURCHASE = {"item": "laptops", "quantity": 3}


async def main(yes: bool) -> int:
    """The exit code: 0 if the run completed."""
    began = time.monotonic()
    say(("Perdure demo", "bold"), ": agents buy 3 laptops, and a person signs off before anything is paid.")
    if example.settings.model:
        say(f"The model is {example.settings.model}, from PERDURE_MODEL.")
    # The VM worker would build the image when it first needs it, but with no progress to show.
    await building.prepare(example.settings, vmhost.Spec())
    app = App([example.procurement], example.lifespan)
    async with demos.serving(app, example.settings) as settings, await connect(settings=settings) as client:
        pipeline = example.procurement
        run = await demos.unfinished(client, pipeline) or await demos.start(client, pipeline, PURCHASE)
        await demos.follow(client, run, settings, yes, describe, _present)
        completed = await demos.say_how_it_ended(run, time.monotonic() - began)
        await _sum_up(run, completed)
    return 0 if completed else 1


def _present(request: Request) -> None:
    order = request.arguments["order"]
    say((f"Sign-off needed: pay {dollars(order['total_cents'])} to {order['vendor']}", "bold yellow"), "\n")
    for line in request.arguments["contract"]["text"].splitlines():
        say(("    | ", "dim"), line)


async def _sum_up(run: RunHandle, completed: bool) -> None:
    details, state = await run.show(), await run.state()
    keys = {effect.key for effect in await run.effects()}
    with open_bank(example.BOOKS) as bank:
        payments = sum(payment["key"] in keys for payment in bank.payments())
    if completed and (pid := state["contract"].value["pid"]) == state["filing"].value["pid"]:
        say(f"  Process {pid} slept with its VM, and woke with its memory and its open file.")
    say(f"  Payments in the bank's books for this run: {payments}.")
    say(f"  Entries in its ledger: {details.entries}.")
    say("\nNext, keep the stack running and look inside:\n")
    say((f"    {demos.perdure_command()} dev perdure.examples.procurement.app", "cyan"))
    say((f"    {demos.perdure_command()} ledger {run.id}", "cyan"), ("    # in another terminal", "dim"))
    say(f"\nThe pipeline is in {Path(example.__file__).resolve()}")
