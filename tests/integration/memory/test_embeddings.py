"""Recall by meaning, on a PostgreSQL with pgvector and on one without."""

import json
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import asyncpg
import pytest

from perdure import Agent, Memory, Model, Pipeline
from perdure.settings import Settings
from perdure.testing import Harness
from perdure.workers.devstack import Stack
from perdure.workers.devstack.postgres import ADMIN
from perdure.workers.devstack.programs import install_postgres
from tests.directing import Director
from tests.waiting import entries

# Each dimension stands for one topic. The words of a topic share no stem.
TOPICS = [("dog", "puppy"), ("car", "vehicle"), ("",)]


class Embedder(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        self.server.texts += texts
        vectors = [[float(any(word in text for word in topic)) for topic in TOPICS] for text in texts]
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        self.send_response(self.server.status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"data": data[::-1]}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def embedder():
    with ThreadingHTTPServer(("127.0.0.1", 0), Embedder) as server:
        server.texts, server.status = [], 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
async def harness(model, monkeypatch, tmp_path):
    cache = Settings().cache
    programs = await install_postgres(cache, "pgvector")
    with tempfile.TemporaryDirectory(prefix="perdure-") as home:
        async with Stack(Path(home), cache, usual_ports=False, postgres_programs=programs) as stack:
            harness = Harness(stack, model, tmp_path)
            for name, value in harness.env.items():
                monkeypatch.setenv(name, value)
            yield harness
            await harness.close()


async def test_embeddings_join_the_search_once_pgvector_is_there(harness, model, embedder):
    director = model.script = Director()
    embeddings = Model("embedder", base_url=f"http://127.0.0.1:{embedder.server_port}/v1")
    pipeline = Pipeline("desk", steps=[Agent("agent", tools=[Memory(embeddings=embeddings, recall=2)])])
    client = await harness.connect()
    memory = client.memory("/desk")
    dog = await memory.add("The dog is called Rex.")
    for text in ("The car is blue.", "Shopping is on Monday.", "Tea at five."):
        await memory.add(text)
    await client.memory("/other").add("A dog of another scope.")
    await client.for_tenant("other").memory("/desk").add("A dog of another tenant.")

    async def ask():
        run = await client.start(pipeline, {"text": "Shopping for my puppy"})
        await run.result(60)
        [entry] = await entries(run, "recalled")
        return director.recalled("Shopping for my puppy"), entry.facts.get("words_only")

    admin = await asyncpg.connect(harness.stack.postgres.url(ADMIN))
    try:
        async with harness.serve(pipeline):
            assert await ask() == (["Shopping is on Monday."], "PostgreSQL lacks pgvector")
            await admin.execute("CREATE EXTENSION vector")
            for _ in range(2):
                assert await ask() == (["The dog is called Rex.", "Shopping is on Monday."], None)
            assert (embedder.texts.count("The dog is called Rex."), len(embedder.texts)) == (1, 6)
            assert await admin.fetchval("SELECT to_regclass('perdure.memory_embeddings_3')")

            embedder.status = 503
            recalled, why = await ask()
            assert recalled == ["Shopping is on Monday."] and "failed" in why
        await memory.erase(dog.id)
        embedded = [
            row["memory"] for row in await admin.fetch("SELECT memory FROM perdure.memory_embeddings")
        ]
        assert len(embedded) == 3 and dog.id not in embedded
    finally:
        await admin.close()
