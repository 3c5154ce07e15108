"""Builds sandboxes' images in the foreground, with a progress bar."""

import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from perdure import vmhost
from perdure.definitions import App
from perdure.errors import PerdureError
from perdure.settings import Settings
from perdure.vmhost.host import VmHost
from perdure.workers.cli.terminal import console, say
from perdure.workers.vm import host_config


async def prepare(settings: Settings, spec: vmhost.Spec) -> None:
    """Build a sandbox's image and template unless they are cached. Into a pipe, each stage is a line."""
    columns = (TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=console(), disable=not sys.stdout.isatty())
    task = bar.add_task("")
    begun = False

    def advance(progress: vmhost.Progress) -> None:
        nonlocal begun
        if not begun:
            what = f"the image {spec.image}" if spec.image else "the VM's image"
            say(f"Preparing {what}. It is cached, so this happens only once.")
        begun = True
        if bar.disable:
            say(f"  {progress.stage}")
        bar.update(task, description=progress.stage, completed=progress.done, total=progress.total)
        bar.start()

    # A folder of its own, since the stack's VM worker may hold the usual one.
    with tempfile.TemporaryDirectory(prefix="perdure-") as folder:
        async with VmHost(host_config(settings).model_copy(update={"folder": Path(folder)})) as host:
            try:
                await host.templates.prepare(spec, advance)
            finally:
                if bar.live.is_started:
                    bar.stop()


async def prepare_images_of(app: App, settings: Settings) -> None:
    """Build the templates of an app's sandboxes that have an `image`. One that fails is only reported."""
    for spec in dict.fromkeys(_specs(app)):
        try:
            await prepare(settings, spec)
        except (PerdureError, OSError) as error:
            say((f"The image {spec.image} is not ready, and a run will try again. {error}", "yellow"))


def _specs(app: App) -> Iterable[vmhost.Spec]:
    for pipeline in app.pipelines.values():
        for sandbox in pipeline.plan.sandboxes.values():
            if "image" in sandbox.spec:
                yield vmhost.Spec.of(sandbox.spec | {"allow": ()})
