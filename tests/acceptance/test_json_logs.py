"""With PERDURE_LOG_FORMAT=json, a process logs nothing but JSON objects."""

import json
import re
import signal

import httpx2


async def test_the_server_logs_a_refusal_and_its_own_stop(harness):
    server = await harness.spawn("serve", "--port", "0", env={"PERDURE_LOG_FORMAT": "json"})
    async with httpx2.AsyncClient(trust_env=False) as http:
        assert (await http.get(re.search(r"http://\S+", server.output())[0] + "/v1/runs")).status_code == 401
    server.send(signal.SIGTERM)
    assert await server.wait() == 0
    # The harness joins standard output, which has the line that starts with "Ready", to the log.
    lines = [json.loads(line) for line in server.output().splitlines() if not line.startswith("Ready")]
    assert [line["message"] for line in lines if line["level"] == "info"] == [
        "A request to list_runs is answered with 401 (unauthenticated).",
        "Stopping on SIGTERM.",
    ]


async def test_an_unknown_format_is_refused(harness):
    done = await harness.cli("vmhost", env={"PERDURE_LOG_FORMAT": "xml"})
    assert (done.code, "'xml' is not one of" in done.stderr) == (2, True), done
