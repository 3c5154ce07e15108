import asyncio
import re
import shutil

import httpx2
import pytest
from aiosmtpd.smtp import SMTP
from playwright.async_api import async_playwright

from perdure.store.api import tokens
from perdure.workers.api.server import api_server
from tests.api.browsing import PATIENCE
from tests.api.mail import Mailbox


class Tenant:
    """A tenant of one test's own, so that its inbox holds nobody else's requests."""

    def __init__(self, name, database, client, url):
        self.name = name
        self.database = database
        self.client = client.for_tenant(name)
        self.url = url
        self.opened = []

    async def token(self, *roles, name="tester", lifetime=None):
        return (await tokens.issue(self.database, self.name, name, list(roles), lifetime))[1]

    def anonymous(self):
        self.opened.append(httpx2.AsyncClient(base_url=self.url, timeout=90, trust_env=False))
        return self.opened[-1]

    async def http(self, *roles, **options):
        http = self.anonymous()
        http.headers["Authorization"] = f"Bearer {await self.token(*roles, **options)}"
        return http

    async def signed_in(self, *roles, **options):
        http = self.anonymous()
        answer = await http.post("/sign-in", data={"token": await self.token(*roles, **options)})
        assert answer.status_code == 303
        return http


@pytest.fixture
async def server(harness):
    async with api_server(harness.settings) as url:
        yield url


@pytest.fixture
async def tenants(harness, database, client, server):
    made = [Tenant(harness.unique(name), database, client, server) for name in ("ours", "theirs")]
    yield made
    await asyncio.gather(*(http.aclose() for tenant in made for http in tenant.opened))


@pytest.fixture
def us(tenants):
    return tenants[0]


@pytest.fixture
def them(tenants):
    return tenants[1]


@pytest.fixture(scope="module")
async def browser():
    program = shutil.which("chromium")
    assert program, "The console's tests need `chromium` on PATH. `make test` installs it."
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        yield browser
        await browser.close()


@pytest.fixture
async def page(browser):
    """A page on which a script error, or anything that the content security policy blocks, fails the test."""
    context = await browser.new_context(ignore_https_errors=True)
    context.set_default_timeout(PATIENCE)
    # The mock sign-in service's page would fetch a style sheet from the internet.
    await context.route(re.compile(r"^https?://(?!(127\.0\.0\.1|localhost):)"), lambda route: route.abort())
    page = await context.new_page()
    faults = []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    yield page
    await context.close()
    assert not faults


@pytest.fixture
async def mailbox():
    """An SMTP server on loopback."""
    box = Mailbox()
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(box, hostname="mail"), "127.0.0.1", 0
    )
    box.port = server.sockets[0].getsockname()[1]
    yield box
    server.close()
