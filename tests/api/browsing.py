"""What the browser tests share."""

import os
from pathlib import Path

from playwright.async_api import expect

PATIENCE = 120_000
expect.set_options(timeout=PATIENCE)


async def sign_in(page, tenant, *roles, name="ada", **options):
    token = await tenant.token(*roles, name=name, **options)
    await page.context.request.post(f"{tenant.url}/sign-in", form={"token": token}, max_redirects=0)


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def says(where, *texts):
    """Wait until a page, or a part of one, has each of these texts."""
    part = where.locator("main") if hasattr(where, "goto") else where
    for text in texts:
        await expect(part).to_contain_text(text, use_inner_text=True)


async def lacks(page, *texts):
    shown = await page.locator("main").inner_text()
    assert not [text for text in texts if text in shown], shown


async def fits(page, name):
    """Fail if the page scrolls sideways on a desktop or a phone. With `SCREENSHOTS=FOLDER`, save both.

    The test then goes on at a phone's size.
    """
    for width, height in ((1280, 800), (360, 740)):
        await page.set_viewport_size({"width": width, "height": height})
        if folder := os.environ.get("SCREENSHOTS"):
            await page.screenshot(path=Path(folder, f"{name}-{width}.png"), full_page=True)
        assert await page.evaluate("document.documentElement.scrollWidth") <= width, name
