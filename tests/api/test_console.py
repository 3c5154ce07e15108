"""The console's forms and pages, without a browser."""

import html
import re
from urllib.parse import quote

import pytest

from perdure import Agent, Approval, Each, Model, Parallel, Pipeline, check, step, tool
from perdure.testing import reply
from tests.api.pipelines import ALL, INVOICE, doubtful, gated, guarded
from tests.frameworks import FRAMEWORKS
from tests.integration.hosted.office import PAYS, Office
from tests.repairs import Bank, ended, request_of, undone_as
from tests.waiting import entries, has_status, open_request

MARKUP = "<x-evil a=\"1\" b='2'></textarea></title><script>alert(1)</script>"


def csrf(response):
    return re.search(r'name="csrf" value="(\w+)"', response.text)[1]


def words(response):
    body = response.text.partition("<main")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


async def test_a_form_from_elsewhere_decides_nothing(harness, us):
    ours, other_session = await us.signed_in("approver"), await us.signed_in("approver")
    async with harness.serve(gated):
        run = await us.client.start(gated, INVOICE)
        place = f"/inbox/{(await open_request(run)).id}"
        page = await ours.get(f"{place}?choice=approve")
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        assert "unsafe" not in page.headers["Content-Security-Policy"]
        form = {"choice": "approve", "csrf": csrf(page)}
        for data, headers in [
            ({"choice": "approve"}, {}),
            (form | {"csrf": csrf(await other_session.get(place))}, {}),
            (form | {"csrf": "é"}, {}),
            (form, {"Origin": "https://elsewhere.example"}),
            (form, {"Origin": "null"}),
            (form, {"Sec-Fetch-Site": "same-site"}),
        ]:
            assert (await ours.post(place, data=data, headers=headers)).status_code == 403
        assert await entries(run, "decision") == []

        assert (await ours.post(place, data=form, headers={"Origin": us.url})).status_code == 303
        await run.result()
        late = await ours.post(place, data=form | {"choice": "reject"})
    assert late.status_code == 409
    assert "Your answer was not recorded" in words(late) and "Approved by tester" in words(late)


async def test_signing_in_and_out(us):
    http, token = us.anonymous(), await us.token("viewer")
    assert (await http.get("/runs?status=failed")).headers["Location"].endswith("%2Fruns%3Fstatus%3Dfailed")
    assert (await http.post("/sign-in", data={"token": token[:-1]})).status_code == 401
    planted = await http.post("/sign-in", data={"token": token}, headers={"Sec-Fetch-Site": "cross-site"})
    assert planted.status_code == 403 and not http.cookies
    for wanted in ("//elsewhere.example", "/\\elsewhere.example", "https://elsewhere.example", "/runs/a%2Fb"):
        answer = await http.post("/sign-in", data={"token": f" {token}\n", "next": wanted})
        assert answer.headers["Location"] == (wanted if wanted.startswith("/runs") else "/inbox")
    assert "HttpOnly" in answer.headers["Set-Cookie"] and "SameSite=lax" in answer.headers["Set-Cookie"]

    kept = f"perdure_session={http.cookies['perdure_session']}"
    await http.post("/sign-out", data={"csrf": csrf(await http.get("/inbox"))})
    assert (await http.get("/inbox", headers={"Cookie": kept})).status_code == 303


async def test_roles_and_calls_in_doubt(harness, us):
    http = await us.signed_in("approver")
    async with harness.serve(*ALL):
        place = f"/inbox/{(await open_request(await us.client.start(guarded, INVOICE))).id}"
        page = await http.get(place)
        assert "needs the role finance" in words(page) and 'value="approve"' not in page.text
        assert (await http.post(place, data={"csrf": csrf(page), "choice": "approve"})).status_code == 403

        run = await us.client.start(doubtful, INVOICE)
        place = f"/inbox/{(await open_request(run)).id}"
        form = {"csrf": csrf(page), "choice": "result", "reason": "Seen on the statement."}
        mistyped = await http.post(place, data=form | {"happened": ""})
        assert "Fill in “The result”" in words(mistyped) and "Seen on the statement." in words(mistyped)
        assert (await http.post(place, data=form | {"happened": "sent"})).status_code == 303
        assert await run.result() == "sent"


@pytest.mark.parametrize(
    ("choice", "undo", "log"),
    [("retry", "done", ["pay", "refund"]), ("by_hand", "done", ["pay"]), ("reject", "written_off", ["pay"])],
)
async def test_a_failed_undo_is_settled_after_its_run_has_ended(harness, us, choice, undo, log):
    bank, http = Bank(), await us.signed_in("approver")
    bank.refusals = 1
    async with harness.serve(Pipeline("order", steps=[bank.pay(), Approval("ok")])):
        run = await us.client.start("order")
        await request_of(run, "approval")
        await run.cancel(undo=True)
        place = f"/inbox/{(await request_of(run, 'undo_failed')).id}"
        await ended(run)
        assert place in (await http.get("/inbox")).text
        page = await http.get(place)
        assert "The account is frozen." in words(page) and f'value="{choice}"' in page.text
        assert (await http.post(place, data={"csrf": csrf(page), "choice": choice})).status_code == 303
        await undone_as(run, undo)
    assert bank.log == log
    assert "Your answer was not recorded" not in words(await http.get(place))


async def test_a_request_shows_what_changed(harness, model, us):
    prices = [100]

    @tool(effect="read")
    def price() -> dict:
        """Look the price up."""
        return {"cents": prices[-1]}

    model.script = [reply.call("price"), reply.text("Buy.")]
    pipeline = Pipeline(
        "buy", input=str, steps=[Agent("buyer", tools=[price]), Approval("ok", over=["buyer"])]
    )
    http = await us.signed_in("approver")
    async with harness.serve(pipeline):
        run = await us.client.start(pipeline, "laptops")
        first = await open_request(run)
        assert "No changes or warnings" in words(await http.get(f"/inbox/{first.id}"))
        prices.append(250)
        await us.client.approve(first.id)
        second = await open_request(run, first)
    void, renewed = await http.get(f"/inbox/{first.id}"), await http.get(f"/inbox/{second.id}")
    assert "Withdrawn: what it covered has changed" in words(void)
    assert "Changed since" in words(renewed) and "No changes or warnings" not in words(renewed)
    for page in (void, renewed):
        assert re.search(r"<del>[^<]*100</del><ins>[^<]*250</ins>", page.text)


async def test_a_request_is_flagged_as_compressed_stale_or_a_repeat(harness, model, us, monkeypatch):
    @tool(effect="read")
    def terms() -> str:
        return "clause " * 20_000

    @tool(effect="once", approval=True)
    def sign() -> None: ...

    model.script = [reply.call("terms"), reply.call("sign"), reply.text("Signed.")]
    pipeline = Pipeline("sign", steps=[Agent("signer", tools=[terms, sign], model=Model(window=8192))])
    http = await us.signed_in("approver")
    async with harness.serve(pipeline):
        run = await us.client.start(pipeline)
        first = await open_request(run)
        page = words(await http.get(f"/inbox/{first.id}"))
        assert "Worked out from compressed input" in page and "May be stale" not in page
        await us.client.approve(first.id)
        await run.result(60)
        await run.rollback("signer")
        second = await open_request(run, first)
    assert "This would repeat an earlier call" in words(await http.get(f"/inbox/{second.id}"))
    monkeypatch.setattr("perdure.workers.console.formats._STALE_SECONDS", 0)
    assert "May be stale" in words(await http.get(f"/inbox/{second.id}"))


async def test_markup_stays_text_on_every_page(harness, model, us):
    lookups = []

    @tool(effect="read")
    def look(text: str) -> dict:
        lookups.append(text)
        return {MARKUP: f"{MARKUP} {min(len(lookups), 2)}"}

    @check
    def doubted(input: dict) -> bool:
        raise ValueError(MARKUP)

    @step
    def listed(input: dict) -> list[str]:
        return [MARKUP]

    @step
    def copy(item: str) -> str:
        return item

    @step(retries=0)
    def crash(input: dict) -> str:
        raise ValueError(MARKUP)

    model.script = [
        reply.call("look", text=MARKUP),
        reply.call("ask_person", question=MARKUP),
        reply.text(MARKUP),
    ]
    steps = [
        Parallel(
            [listed, Each("all", over="listed", steps=[copy])],
            Agent("writer", instructions=MARKUP, tools=[look], ask=True),
        ),
        Approval("sign_off", over=["input", "writer"], description=MARKUP),
        doubted,
        crash,
    ]
    pipeline = Pipeline("marked", input=dict, steps=steps, constraints=[MARKUP], policy=MARKUP)
    http = await us.signed_in("*", name=MARKUP)
    place, seen = f"/runs/{quote(MARKUP, safe='')}", []

    async def inert(path):
        page = await http.get(path)
        assert page.status_code == 200, path
        assert "<x-evil" not in page.text and 'a="1"' not in page.text and page.text.count("<script") == 1
        return words(page)

    async with harness.serve(pipeline):
        run = await us.client.start(
            pipeline, {MARKUP: [{MARKUP: MARKUP}], "hidden": "pay\u202e01"}, id=MARKUP
        )
        for kind in ("question", "approval", "approval", "check_failed"):
            request = await open_request(run, *seen)
            seen.append(request)
            assert request.kind == kind
            assert (
                MARKUP in await inert(f"/inbox/{request.id}")
                and MARKUP in await inert("/inbox")
                and MARKUP in await inert(place)
            )
            if kind == "question":
                await us.client.resolve(request.id, happened=MARKUP, by=MARKUP, reason=MARKUP)
            else:
                await us.client.approve(request.id, by=MARKUP, reason=MARKUP)
        ended = await has_status(run, "failed")

    assert r"pay\u202e01" in await inert(f"/inbox/{seen[1].id}")
    paths = ["/runs", f"{place}?everything=true", f"{place}/state?since=0", f"{place}/context"]
    paths += [f"{place}/lineage?partition={quote(name)}" for name in await run.state()]
    paths += [f"{place}/entries?seq={seq}" for seq in range(1, ended.entries + 1)]
    for path in paths + [f"/inbox/{request.id}" for request in seen]:
        assert MARKUP in await inert(path)
    assert "<x-evil" not in (await http.get(f"/runs/{quote('<x-evil>')}")).text
    assert "<x-evil" not in (await http.get("/sign-in", params={"next": MARKUP})).text


@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_a_hosted_agent_is_shown_and_decided_like_any_other(harness, model, us, framework):
    model.script, http = PAYS, await us.signed_in("approver")
    async with harness.serve(Office().pipeline(framework, approval=True, editable=["cents"])):
        run = await us.client.start("office", MARKUP)
        place = f"/inbox/{(await open_request(run)).id}"
        page = await http.get(place)
        assert "acme" in words(page) and "Lookup Item: desk" in words(page)
        assert (await http.post(place, data={"csrf": csrf(page), "choice": "approve"})).status_code == 303
        await run.result(60)
    assert "Called lookup" in words(await http.get(f"/runs/{run.id}"))
    context = await http.get(f"/runs/{run.id}/context")
    assert (
        "You are a clerk." in words(context) and "paid 500" in words(context) and MARKUP not in context.text
    )
