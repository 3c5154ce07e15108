"""Generated requests, valid and not, against the published description."""

import os
import sys

from perdure.testing.harness import run_command
from tests.api.pipelines import ALL, INVOICE, direct, doubtful, gated, patient
from tests.waiting import open_request

# Real names for part of the requests, so that they get past "not found".
CONFIG = """
[generation]
max-examples = 12
database = "none"

[[operations]]
include-path-regex = "^/v1/inbox/"
parameters = {{ "path.id" = "{request}", "query.wait" = 0 }}

[[operations]]
include-path-regex = "/(ledger|state|why|context|events|cost|max_cost)$"
parameters = {{ "path.id" = "waiting", "query.wait" = 0 }}

[[operations]]
include-path-regex = "/(stream|replies)$"
parameters = {{ "path.id" = "ended" }}

# Left to itself, it would find its own token in the list, and revoke that.
[[operations]]
include-operation-id = "revoke_token"
parameters = {{ "path.token" = "no-such-token" }}
"""


async def test_no_request_gets_a_server_error(harness, us, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with harness.serve(*ALL):
        await (await us.client.start(direct, INVOICE, id="ended")).result()
        await us.client.start(patient, INVOICE, id="waiting")
        await open_request(await us.client.start(gated, INVOICE))
        request = await open_request(await us.client.start(doubtful, INVOICE))
    (tmp_path / "schemathesis.toml").write_text(CONFIG.format(request=request.id))
    command = [
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{us.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {await us.token('*')}"),
        *("--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"),
        *("--phases", "coverage,fuzzing", "--seed", "1", "--no-color"),
        *("--suppress-health-check", "all"),
        # The server would send messages to the generated addresses.
        *("--exclude-operation-id", "add_webhook", "--exclude-operation-id", "add_channel"),
        # It rightly answers 503, since no worker is up.
        *("--exclude-path", "/ready"),
    ]
    finished = await run_command(command, os.environ, timeout=600)
    print(finished.stdout[-400:])
    assert finished.code == 0, finished.stdout + finished.stderr
    assert " generated" in finished.stdout and "401 Unauthorized" not in finished.stdout, finished.stdout
