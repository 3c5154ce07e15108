"""Runs docker-compose.yml as processes, with its own commands, settings, health checks and start order.

Each service gets a loopback address for its name, and a folder for its container's paths. Temporal's UI is
left out, and a server that drops traces stands in for Jaeger.
"""

import asyncio
import graphlib
import os
import random
import re
import shutil
import tempfile
import threading
from contextlib import asynccontextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from perdure.settings import Settings
from perdure.testing import eventually
from perdure.testing.harness import run_command
from perdure.workers.devstack import Process
from perdure.workers.devstack.programs import find_program
from tests.production import images

ROOT = Path(__file__).parents[2]
LEFT_OUT = ("temporal-ui", "jaeger")
# These variables hold a bare host name.
_HOSTS = ("POSTGRES_SEEDS", "SQL_HOST")


class Service:
    """One service's process. `definition` is what `docker compose config` says of it."""

    def __init__(self, stack, name):
        self.stack, self.name, self.address = stack, name, stack.addresses[name]
        self.folder = stack.folder / "services" / name
        (self.folder / "tmp").mkdir(parents=True)
        self.process = Process(name, log=stack.folder / f"{name}.log")
        self._paths = {"/tmp/": f"{self.folder}/tmp/"} | {
            at: str(path) for at, path in self.image.folders.items()
        }
        self._mount()

    @property
    def definition(self):
        return self.stack.definitions[self.name]

    @property
    def image(self):
        definition = self.definition
        return self.stack.images[
            definition["build"]["target"] if "build" in definition else definition["image"].split(":")[0]
        ]

    def _mount(self):
        """Share each volume, and copy what is bound, with names and paths rewritten in deploy/."""
        copies = []
        for volume in self.definition.get("volumes", ()):
            source, target = Path(volume["source"]), volume["target"]
            if volume["type"] == "volume":
                (shared := self.stack.folder / "volumes" / source).mkdir(parents=True, exist_ok=True)
                self._paths[target] = str(shared)
                continue
            (copy := self.folder / target.lstrip("/")).parent.mkdir(exist_ok=True)
            (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)
            self._paths["/" + target.split("/")[1]] = str(self.folder / target.split("/")[1])
            copies += copy.iterdir() if target == "/deploy" else ()
        for file in copies:
            file.write_text(self.localised(file.read_text()))

    def localised(self, text):
        """Rewrite the container's paths, and the names of services, as they are on this machine."""
        paths = "|".join(map(re.escape, sorted(self._paths, key=len, reverse=True)))
        text = re.sub(rf"(?<![\w/.])({paths})", lambda found: self._paths[found[1]], text)
        names = "|".join(sorted(self.stack.addresses, key=len, reverse=True))
        text = re.sub(
            rf"(?<![\w.-])({names})(?=:\d| port=)", lambda found: self.stack.addresses[found[1]], text
        )
        return text.replace("0.0.0.0", self.address)

    def _local_command(self, words):
        return [self.localised(word).replace("127.0.0.1", self.address) for word in words]

    @property
    def environment(self):
        given = self.image.environment | self.definition.get("environment", {})
        local = {name: self.localised(value) for name, value in given.items() if value is not None}
        local |= {name: self.stack.addresses[given[name]] for name in _HOSTS if name in given}
        return {"PATH": self.stack.path, "HOME": f"{self.folder}/tmp"} | local

    def _in_folder(self, command):
        return ["env", "-C", self._paths.get("/app", self.folder), *command]

    async def start(self):
        """Start the service, and wait until it is healthy or, if it is a job, has succeeded."""
        definition = self.definition
        command = [
            *(definition.get("entrypoint") or self.image.entrypoint),
            *(definition.get("command") or ()),
        ]
        # A new container would have no ready file.
        (self.folder / "tmp/ready").unlink(missing_ok=True)
        self.process.command = self._in_folder(self._local_command(command))
        self.process.env = self.environment
        await self.process.start()
        if "healthcheck" not in definition:
            assert await self.process.wait() == 0, f"{self.name} failed: {self.process.output()[-3000:]}"
            return
        kind, *check = definition["healthcheck"]["test"]
        check = self._local_command(["sh", "-c", *check] if kind == "CMD-SHELL" else check)

        async def healthy():
            if not self.process.running:
                raise RuntimeError(f"{self.name} has ended: {self.process.output()[-3000:]}")
            return (await run_command(check, self.environment, 30)).code == 0

        await eventually(healthy, timeout=180, interval=0.5)

    async def execute(self, *command):
        """Do as `docker compose exec`."""
        return await run_command(self._in_folder(command), self.environment, 300)


class Stack:
    def __init__(self, folder):
        self.folder, self.services = folder, {}

    def __getitem__(self, name):
        return self.services[name]

    async def _run(self, *command, **variables):
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder)} | variables
        done = await run_command(["env", "-C", self.folder, *command], env, 120)
        assert done.code == 0, done
        return done

    async def configure(self, **variables):
        """Change variables in .env, and read the file again. A service gets them when it is next started."""
        with (self.folder / ".env").open("a") as file:
            file.writelines(f"{name}={value}\n" for name, value in variables.items())
        compose = await find_program("docker-compose", "docker-compose", Settings().cache)
        self.definitions = (await self._run(compose, "config", "--format", "json")).json()["services"]

    async def up(self, app_folder, app_environment):
        shutil.copy(ROOT / "docker-compose.yml", self.folder)
        shutil.copytree(ROOT / "deploy", self.folder / "deploy")
        (self.folder / "app.env").write_text("".join(f"{k}={v}\n" for k, v in app_environment.items()))
        network = f"127.{random.randint(10, 250)}.{random.randint(1, 250)}"
        names = ",".join(f"IP:{network}.{n}" for n in range(1, 31))
        await self._run("sh", "deploy/secrets.sh", EXTRA_NAMES=names)
        await self.configure(APP_FOLDER=app_folder)
        self.addresses = {name: f"{network}.{n}" for n, name in enumerate(self.definitions, 1)}
        (self.folder / "bin").mkdir()
        version = self.definitions["temporal"]["image"].split(":")[1]
        self.path, self.images = await images.install(self.folder / "bin", version)
        self.services = {name: Service(self, name) for name in self.definitions if name not in LEFT_OUT}
        self._traces = ThreadingHTTPServer((self.addresses["jaeger"], 4318), _DropTraces)
        threading.Thread(target=self._traces.serve_forever, daemon=True).start()

    async def start_in_order(self):
        order = graphlib.TopologicalSorter(
            {name: s.definition.get("depends_on", {}) for name, s in self.services.items()}
        )
        order.prepare()
        while ready := order.get_ready():
            await asyncio.gather(*(self[name].start() for name in ready))
            order.done(*ready)


class _DropTraces(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@asynccontextmanager
async def composed(app_environment):
    """Yields the stack with this folder's app, prepared but not started. A failure keeps its logs."""
    stack = Stack(Path(tempfile.mkdtemp(prefix="perdure-")))
    # PostgreSQL, PgBouncer and nginx run as users of their own.
    stack.folder.chmod(0o755)
    try:
        await stack.up(Path(__file__).with_name("app"), app_environment)
        yield stack
    except BaseException:
        print(f"The logs are in {stack.folder}.")
        raise
    else:
        finished = stack.folder
    finally:
        for service in stack.services.values():
            service.process.kill()
    shutil.rmtree(finished)
