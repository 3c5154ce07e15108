"""From an approval signal to a command's reply, beside a bare VMM restore in the same run.

python -m benchmarks.wake [--cycles 50] [--memory-mib 256] [--local] [--json]

Each cycle is a gated tool call, a model call and `true` in the guest. The clock starts before the
signal is sent, and stops when the command's reply is in the ledger.
"""

import argparse
import asyncio
import os
import time
from typing import Any

from benchmarks import rig
from benchmarks.rounds import Figures, summarize
from perdure import Agent, Pipeline, Sandbox, tool
from perdure.client import Client, RunHandle
from perdure.client.temporal import connect_temporal
from perdure.testing import ModelRequest, eventually, reply
from perdure.testing.harness import Harness
from perdure.vmhost import Spec, VmHost
from perdure.vmhost.bare import restore_seconds
from perdure.workers.vm import vm_worker


@tool(effect="idempotent", approval=True)
async def proceed() -> str:
    return "ok"


def script(request: ModelRequest) -> reply.Reply:
    if request.turn == 0:
        return reply.call("shell", command="python3 -c pass && head -c 1048576 /dev/urandom > data")
    return reply.call("proceed") if request.turn % 2 else reply.call("shell", command="true")


async def cycle(
    harness: Harness, client: Client, host: VmHost, tier: str, options: argparse.Namespace
) -> dict[str, list[float]]:
    workflows = await connect_temporal(harness.settings)
    run = await client.start("wake")
    times: dict[str, list[float]] = {"bare": [], "reply": [], "suspend": []}
    request = await rig.next_request(run)
    for _ in range(options.cycles):
        await eventually(lambda: in_tier(client, run, tier))
        times["bare"].append(await restore_seconds(host, Spec(memory_mib=options.memory_mib)))
        sent = time.time()
        await workflows.get_workflow_handle(run.id).signal("approve", {"id": request.id})
        # Polling would take processor time from what is being measured.
        await asyncio.sleep(0.8)
        seq, request = request.seq, await rig.next_request(run, request.id)
        entries = await run.ledger(after=seq, payloads=False)
        assert [entry.facts["tier"] for entry in entries if entry.kind == "woken"] == [tier]
        answered = next(e for e in entries if e.kind == "completion" and e.facts.get("tool") == "shell")
        times["reply"].append(answered.at.timestamp() - sent)
        times["suspend"] += [entry.facts["seconds"] for entry in entries if entry.kind == "parked"]
    await run.cancel()
    return times


async def in_tier(client: Client, run: RunHandle, tier: str) -> bool:
    return [machine.tier for machine in await client.vms() if machine.run == run.id] == [tier]


async def measure(options: argparse.Namespace) -> dict[str, Any]:
    agent = Agent("agent", tools=[proceed], sandbox=Sandbox(memory_mib=options.memory_mib), max_turns=10_000)
    pipeline = Pipeline("wake", steps=[agent], local_activities=options.local)
    report: dict[str, Any] = {
        "memory_mib": options.memory_mib,
        "cycles": options.cycles,
        "local": options.local,
    }
    async with rig.new_stack(script) as harness, harness.serve(pipeline):
        client = await harness.connect()
        for tier, warm_seconds in (("warm", "3600"), ("cold", "0")):
            os.environ["PERDURE_VM_WARM_SECONDS"] = warm_seconds
            async with vm_worker(harness.settings) as host:
                times = await cycle(harness, client, host, tier, options)
            bare, answer, suspend = (rig.spread(times[name]) for name in ("bare", "reply", "suspend"))
            report |= {f"{tier}_bare_restore_ms": bare, f"{tier}_signal_to_reply_ms": answer}
            report[f"{tier}_over_bare"] = round(answer["p50"] / bare["p50"], 2)
            if tier == "warm":
                report |= {"suspend_ms": suspend, "suspend_over_bare": round(suspend["p50"] / bare["p50"], 2)}
    return report


async def figures(cycles: int) -> Figures:
    """The same for `make bench`, with the default sandbox."""
    report = await measure(argparse.Namespace(cycles=cycles, memory_mib=256, local=False))
    parts = {"wake": "signal_to_reply_ms", "bare": "bare_restore_ms"}
    return {
        f"{tier}-{name}": summarize([report[f"{tier}_{part}"]])
        for tier in ("warm", "cold")
        for name, part in parts.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=50)
    parser.add_argument("--memory-mib", type=int, default=256)
    parser.add_argument("--local", action="store_true", help="use local activities")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    rig.show(asyncio.run(measure(options)), options.json)


if __name__ == "__main__":
    main()
