"""A server under a memory cap refuses what is past a limit, and serves 200 clients at once."""

import asyncio
import json
import re
import resource
from collections import Counter

import httpx2
import pytest

from perdure import Approval, Pipeline
from perdure.definitions.files import MAX_FILE_BYTES

MIB = 2**20
MEMORY_CAP, BODY, CLIENTS = 768 * MIB, 4 * MIB, 200


@pytest.fixture
async def server(harness):
    process = await harness.spawn("serve", "--port", "0")
    resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    yield re.search(r"http://\S+", process.output())[0]
    assert process.running and "MemoryError" not in process.output()


@pytest.fixture
async def http(us):
    headers = {"Authorization": f"Bearer {await us.token('*')}"}
    limits = httpx2.Limits(max_connections=None)
    async with httpx2.AsyncClient(
        base_url=us.url, headers=headers, timeout=180, limits=limits, trust_env=False
    ) as http:
        yield http


async def endless_body(us, path, headers):
    """Send a body that never ends. Returns the status, and how many bytes were sent until it came."""
    reader, writer = await asyncio.open_connection(*us.url.removeprefix("http://").split(":"))
    lines = [
        f"POST {path} HTTP/1.1",
        "Host: perdure",
        f"Authorization: Bearer {await us.token('*')}",
        *headers,
    ]
    writer.write("\r\n".join([*lines, "", ""]).encode())
    answer, sent = asyncio.create_task(reader.readline()), 0
    while not answer.done():
        writer.write(b"10000\r\n" + b" " * 0x10000 + b"\r\n")
        sent += 0x10000
        await asyncio.wait([answer, asyncio.create_task(writer.drain())], return_when="FIRST_COMPLETED")
    writer.close()
    return int(answer.result().split()[1]), sent


@pytest.mark.parametrize(
    ("path", "kind", "limit"),
    [
        ("/v1/runs", "application/json", BODY),
        ("/v1/files", "application/octet-stream", MAX_FILE_BYTES),
        ("/v1/files", "multipart/form-data; boundary=x", MAX_FILE_BYTES),
        ("/sign-in", "application/x-www-form-urlencoded", BODY),
    ],
)
async def test_a_body_is_refused_as_soon_as_it_passes_its_limit(us, path, kind, limit):
    # What the sockets' buffers take while the answer is on its way.
    slack = 32 * MIB
    status, sent = await endless_body(us, path, [f"Content-Type: {kind}", "Transfer-Encoding: chunked"])
    assert status == 413 and sent < limit + slack
    status, sent = await endless_body(us, path, [f"Content-Type: {kind}", f"Content-Length: {10**12}"])
    assert status == 413 and sent < slack


async def test_every_other_stated_limit_is_refused(http):
    def start(**fields):
        return http.post("/v1/runs", json={"pipeline": "p"} | fields)

    for request, status in [
        (http.post("/v1/runs", content=b"[" * (BODY - 1)), 400),
        (start(input=json.loads("[" * 101 + "]" * 101)), 400),
        (http.post("/v1/runs", content=b'{"pipeline": "p", "input": ' + b"9" * (BODY - 100) + b"}"), 400),
        (start(id="x" * 201), 422),
        (start(pipeline="x" * 201), 422),
        (start(on_behalf_of="x" * MIB), 422),
        (start(labels={f"a{n}": "x" for n in range(100_000)}), 422),
        (http.get("/v1/runs", params={"limit": 1001}), 422),
        (http.get("/v1/runs", params={"search": "x" * 201}), 422),
        (http.get("/v1/runs", params={"label": [f"a{n}=x" for n in range(21)]}), 422),
        (http.post("/v1/runs/r/events", params={"wait": 61}, json={"name": "e"}), 422),
    ]:
        answer = await request
        assert (answer.status_code, len(answer.content) < 2000) == (status, True), answer.text[:300]
    assert (await http.get("/v1/runs")).json() == []


async def test_200_clients_at_once_get_no_5xx(harness, http):
    async def work(number):
        body = {
            "pipeline": "p",
            "id": f"r{number // 2}",
            "labels": {"batch": "b", "odd": str(number // 2 % 2)},
        }
        answers = [await http.post("/v1/runs", json=body)]
        answers += [
            await http.get(path) for path in (f"/v1/runs/{body['id']}", "/v1/inbox", "/v1/runs?limit=20")
        ]
        return answers

    async with harness.serve(Pipeline("p", steps=[Approval("ok")])):
        answers = [answer for each in await asyncio.gather(*map(work, range(CLIENTS))) for answer in each]
    assert [answer.text for answer in answers if answer.is_error] == []
    # Two clients have started each run, and exactly one of them has created it.
    assert Counter(answer.status_code for answer in answers) == {201: CLIENTS // 2, 200: CLIENTS * 7 // 2}

    page = await http.get("/v1/runs", params={"label": ["batch=b", "odd=1"], "limit": 30})
    rest = await http.get(page.links["next"]["url"])
    assert len(page.json() + rest.json()) == 50 and rest.json()[0]["labels"] == {"batch": "b", "odd": "1"}


async def test_200_clients_with_the_largest_bodies_get_no_5xx(http):
    text = json.dumps({"pipeline": "p", "unknown": "x" * (BODY - 100)}).encode()
    # Parsed, this takes twenty times its size.
    objects = b'{"pipeline": "p", "unknown": [' + b"{}," * (BODY // 3 - 100) + b"{}]}"
    requests = [http.post("/v1/runs", content=objects if n % 25 == 0 else text) for n in range(CLIENTS - 30)]
    file = bytes(MAX_FILE_BYTES)
    requests += [http.post("/v1/files", content=file) for _ in range(30)]
    assert {answer.status_code for answer in await asyncio.gather(*requests)} == {201, 422}
