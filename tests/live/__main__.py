"""`make test-local-model`: the live tests on SmolLM2 under llama.cpp, by each API that llama.cpp serves."""

import asyncio
import os
import socket
import subprocess
import sys
from pathlib import Path

from perdure.settings import Settings
from perdure.workers.devstack import Process
from perdure.workers.devstack.programs import install
from tests.live import gguf_model

HERE = Path(__file__).parent
WINDOW = 1024


async def main() -> int:
    cache = Settings().cache
    programs = await install(["llama.cpp * cpu*"], cache)
    if not (model := cache / "smollm2-1.7b-instruct-q8_0.gguf").exists():
        print(f"Downloading {gguf_model.REPOSITORY} (3.4 GB), and writing {model} (1.8 GB), once.")
        gguf_model.convert(model)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [programs / "llama-server", "--model", model, "--port", str(port), "--ctx-size", str(WINDOW)]
    command += ["--parallel", "1", "--jinja", "--chat-template-file", HERE / "tools.jinja"]
    server = Process("llama.cpp", command, log=cache / "llama-server.log", ready_text="server is listening")
    await server.start()
    env = os.environ | dict.fromkeys(["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL"], f"http://127.0.0.1:{port}/v1")
    env |= dict.fromkeys(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"], "none")
    env |= {
        "PERDURE_MODEL": "smollm2",
        "LIVE_WINDOW": str(WINDOW),
        "LIVE_PARAMS": '{"temperature": 0, "max_tokens": 120}',
    }
    pytest = [
        sys.executable,
        "-m",
        "pytest",
        "-rsP",
        "--show-capture=stdout",
        HERE / "real_model.py",
        *sys.argv[1:],
    ]
    try:
        apis = ("chat", "responses", "anthropic")
        return max(subprocess.run(pytest, env=env | {"PERDURE_MODEL_API": api}).returncode for api in apis)
    finally:
        await server.stop()


sys.exit(asyncio.run(main()))
