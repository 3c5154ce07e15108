"""What an operator and a business service do with the composed stack."""

import asyncio
import json
import shutil
import subprocess
import time

import httpx2

from perdure.settings import Settings
from tests.production.orders import SECRET


class Tenant:
    """One tenant's calls, through the proxy. Like any service, it tries again when a server is away."""

    def __init__(self, stack, name, token):
        self.name = name
        self.http = httpx2.AsyncClient(
            base_url=f"http://{stack['proxy'].address}:8700",
            headers={"Authorization": f"Bearer {token}"},
            timeout=90,
            trust_env=False,
        )

    @classmethod
    async def set_up(cls, stack, name):
        api = stack["api"]
        made = await api.execute(
            "perdure", "token", "create", "shop", "--role", "*", "--tenant", name, "--json"
        )
        stored = await api.execute(
            "sh", "-c", 'printf %s "$1" | perdure tenant set-secret "$2" bank', "-", SECRET, name
        )
        assert stored.code == 0, stored
        return cls(stack, name, made.json()["token"])

    async def call(self, method, path, **options):
        deadline = time.monotonic() + 300
        while True:
            try:
                answer = await self.http.request(method, path, **options)
                if answer.status_code not in (502, 503, 504):
                    assert answer.status_code < 500, answer.text
                    return answer
            except httpx2.TransportError:
                pass
            assert time.monotonic() < deadline, f"{method} {path} has failed for five minutes."
            await asyncio.sleep(1)

    async def start(self, pipeline, id, input):
        answer = await self.call("POST", "/v1/runs", json={"pipeline": pipeline, "id": id, "input": input})
        assert answer.is_success, answer.text

    async def listed(self, what, **wanted):
        return (await self.call("GET", f"/v1/{what}", params={"limit": 1000} | wanted)).json()


def lend_guest_image(service):
    """Give a VM host a copy of this machine's guest image, if there is one, which spares building it."""
    if (cached := Settings().cache / "vm").exists():
        shutil.copytree(cached, service.localised("/data/cache/vm"), copy_function=_sparse_copy)


def _sparse_copy(source, target):
    subprocess.run(["cp", "--sparse=always", "--preserve=mode", source, target], check=True)


async def audit(stack, tenant):
    done = await stack["api"].execute("perdure", "audit", "--json", "--tenant", tenant.name)
    return json.loads(done.stdout)
