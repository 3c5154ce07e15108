"""`perdure demo coding`: sets up a registry, a git server and a repository, and runs the pipeline."""

import json
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from perdure import Model, Pipeline
from perdure.client import LedgerEntry, Request, connect
from perdure.definitions import App
from perdure.examples import demos
from perdure.examples.coding import app, git_server, images, project
from perdure.examples.coding.git_server import GitServer
from perdure.examples.coding.script import script
from perdure.settings import Settings
from perdure.testing import ScriptedModel
from perdure.workers.cli import building
from perdure.workers.cli.terminal import one_line, say
from perdure.workers.devstack.claims import free_port


@dataclass(frozen=True)
class Team:
    """What a team has already, and the pipeline that uses it."""

    pipeline: Pipeline
    repository: Path
    server: GitServer

    def begin_again(self) -> None:
        """Put the failing test back."""
        for folder in (self.repository, project.origin(self.repository, self.server)):
            shutil.rmtree(folder, ignore_errors=True)
        project.create(self.repository, self.server)


@asynccontextmanager
async def team(folder: Path, settings: Settings, model: Model | None) -> AsyncIterator[Team]:
    """Serve the image, git and, with no `model`, a script. Their data is kept in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    # A parked run knows the servers by their ports, so the next demo takes the same ones.
    kept = folder / "ports.json"
    ports = json.loads(kept.read_text()) if kept.exists() else {}
    ports = {name: free_port(ports.get(name)) for name in ("registry", "git", "model")}
    kept.write_text(json.dumps(ports))
    archive = await images.debian_archive(settings.cache / "examples", stage=lambda name: say(f"  {name}"))
    async with images.registry(folder / "registry", ports["registry"]) as registry:
        await images.push(archive, image := f"{registry}/mini-swe-agent:latest")
        with ExitStack() as servers:
            server = servers.enter_context(git_server.serve(folder / "origins", ports["git"]))
            if model is None:
                scripted = servers.enter_context(ScriptedModel(script, record=False, port=ports["model"]))
                model = Model("scripted", api="chat", base_url=scripted.url)
            repository = folder / "prices"
            yield Team(app.mending(image, repository, server.host, model), repository, server)


async def main(yes: bool) -> int:
    """The exit code: 0 if the run completed."""
    began, given = time.monotonic(), Settings.load()
    say(("Perdure demo", "bold"), ": mini-swe-agent mends a test in a VM, and its push waits for a person.")
    say(f"The model is {given.model}, from PERDURE_MODEL." if given.model else "A script plays the model.")
    say("Putting an image with mini-swe-agent in a local registry.")
    model = Model(given.model, api=given.model_api) if given.model else None
    async with team(given.home / "examples/coding", given, model) as ours:
        served = App([ours.pipeline])
        await building.prepare_images_of(served, given)
        async with (
            demos.serving(served, given, f"{demos.TASK_QUEUE}-coding") as settings,
            await connect(settings=settings) as client,
        ):
            if not (run := await demos.unfinished(client, ours.pipeline)):
                ours.begin_again()
                run = await demos.start(client, ours.pipeline, project.TASK)
            await demos.follow(client, run, settings, yes, _describe, _present)
            completed = await demos.say_how_it_ended(run, time.monotonic() - began)
        log = git_server.git("-C", project.origin(ours.repository, ours.server), "log", "--format=%h %s")
    say(f"  Pushes that the git server has seen: {len(ours.server.pushes)}. Its main branch has:")
    for line in log.decode().splitlines():
        say(f"    {line}")
    say("\nNext, keep the stack running and look inside the VM:\n")
    say((f"    {demos.perdure_command()} dev --no-worker", "cyan"))
    say((f"    {demos.perdure_command()} vm shell {run.id}", "cyan"), ("    # in another terminal", "dim"))
    say(f"\nThe pipeline is in {Path(app.__file__).resolve()}")
    return 0 if completed else 1


def _describe(entry: LedgerEntry) -> demos.Line:
    match entry.kind, entry.facts:
        case "intent", {"tool": "command"} if entry.step == "mend":
            return "starts mini-swe-agent. On an emulated CPU, it takes a minute or two to load.", ""
        case "intent", {"egress": _, "tool": tool}:
            return f"{tool} {entry.payload['url']} is sent", ""
        case "completion", {"model": _, "tokens": tokens}:
            return f"calls the model through the proxy, with no key: {tokens} tokens", "dim"
        case "write", _ if entry.step == "report":
            report = app.Report(**entry.payload)
            tests, pushed = "pass" if report.passes else "fail", "is" if report.pushed else "is not"
            return f"the tests {tests}, and the commit {report.commit[:7]} {pushed} on the server", ""
    return None


def _present(request: Request) -> None:
    sent = request.arguments
    say((f"Approval needed: {sent['method']} {sent['url']}", "bold yellow"), "\n")
    say(("    | ", "dim"), one_line(sent.get("body_begins") or sent["body"], 104))
    say("\n`git push` is frozen with its connection open, and will take the wait for a slow reply.")
