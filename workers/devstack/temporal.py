"""Temporal's development server, with its state in a SQLite file."""

import asyncio
import os
from pathlib import Path

from perdure.errors import SetupError, Unavailable
from perdure.logs import logger
from perdure.messages.activities import LABELS_ATTRIBUTE, STATUS_ATTRIBUTE, TENANT_ATTRIBUTE
from perdure.workers.devstack import claims
from perdure.workers.devstack.process import Process

_DYNAMIC_CONFIG = (
    "system.enableActivityEagerExecution=true",
    "matching.enableFairness=true",
    # At the default of 20, a workflow gets at most one task in 50 ms, however idle the server is.
    "history.transferProcessorMaxPollRPS=200",
    # Temporal deletes a history only this long after it closed, and an erasure waits for that.
    'history.transferProcessorUpdateAckInterval="1s"',
    # A workflow task that is lost again and again would have up to 10 minutes added to its timeout.
    'history.workflowTaskRetryMaxInterval="1s"',
)


class Temporal(Process):
    def __init__(self, program: Path, data: Path, log: Path, port: int, ui_port: int) -> None:
        # TEMPORAL_* variables are meant for clients, and may describe another server.
        env = {name: value for name, value in os.environ.items() if not name.startswith("TEMPORAL_")}
        super().__init__("Temporal", log=log, env=env, ready_text="Metrics:")
        self.program = program
        self.data = data
        self.port = port
        self.ui_port = ui_port

    @property
    def address(self) -> str:
        return f"{claims.LOOPBACK}:{self.port}"

    @property
    def ui_url(self) -> str:
        return f"http://{claims.LOOPBACK}:{self.ui_port}"

    async def start(self, *, may_move: bool = False) -> None:
        """Start the server. With `may_move`, take other ports if ours are busy."""
        async with claims.data_folder(self.data) as lock:
            for attempts_left in (2, 1, 0):
                if may_move:
                    self.port = claims.free_port(self.port)
                    self.ui_port = claims.free_port(self.ui_port)
                self.command = self._command()
                self._spawn(pass_fds=[lock])
                try:
                    await self._until_ready()
                    return
                except SetupError:
                    # It also picks ports for its inner services, and can lose any of them to another process.
                    if not attempts_left:
                        raise
                    logger.info("Temporal did not start, and is tried again. See %s.", self.log)

    def _command(self) -> list[str | Path]:
        command: list[str | Path] = [self.program, "server", "start-dev"]
        command += ["--ip", claims.LOOPBACK, "--port", str(self.port), "--ui-port", str(self.ui_port)]
        command += ["--db-filename", self.data / "temporal.db", "--sqlite-pragma", "journal_mode=WAL"]
        for setting in _DYNAMIC_CONFIG:
            command += ["--dynamic-config-value", setting]
        for attribute in (STATUS_ATTRIBUTE, TENANT_ATTRIBUTE):
            command += ["--search-attribute", f"{attribute}=Keyword"]
        return [*command, "--search-attribute", f"{LABELS_ATTRIBUTE}=KeywordList"]


async def check_health(address: str) -> None:
    """Raise unless the server at `address` answers."""
    from temporalio.service import ConnectConfig, RPCError, ServiceClient

    try:
        async with asyncio.timeout(10):
            service = await ServiceClient.connect(ConnectConfig(address))
            await service.check_health()
    except (RuntimeError, RPCError, TimeoutError) as error:
        raise Unavailable(f"Temporal at {address} does not answer.") from error
