"""Readiness, metrics, and the alert rules that read them."""

import re
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from perdure import Agent, Approval, Pipeline, Sandbox, ToolError, step
from perdure.store import processes
from perdure.testing import eventually
from perdure.testing.harness import run_command
from perdure.workers.api.server import api_server
from perdure.workers.vm import vm_worker
from tests.databases import as_admin, system_program, use_new_database
from tests.waiting import open_request

ROOT = Path(__file__).parents[3]
RULES = yaml.safe_load((ROOT / "deploy/alerts.yml").read_text())["groups"][0]["rules"]
TOKEN = "a token for the monitor"


@pytest.fixture
async def http(harness, monkeypatch):
    await use_new_database(harness, monkeypatch)
    monkeypatch.setenv("PERDURE_METRICS_TOKEN", TOKEN)
    async with api_server(harness.settings) as url, httpx2.AsyncClient(base_url=url, trust_env=False) as http:
        yield http


async def test_health_and_readiness_cover_workers_and_vm_hosts(harness, http, monkeypatch, tmp_path):
    async def state():
        return (await http.get("/health")).json()["status"], (await http.get("/ready")).status_code

    async def doctor():
        found = (await harness.cli("doctor", "--json")).json()
        return [each["name"] for each in found if each["name"].endswith("workers") and each["fix"]]

    assert await state() == ("degraded", 503) and await doctor() == ["Agent workers", "VM workers"]
    async with harness.serve(Pipeline("plain", steps=[Approval("ok")])):
        assert await state() == ("ok", 200)
    assert "No agent worker" in (await http.get("/ready")).json()["error"]["message"]
    async with harness.serve(Pipeline("coding", steps=[Agent("coder", sandbox=Sandbox())])):
        assert (await http.get("/health")).json()["problems"] == [
            "No VM host is up, and a pipeline has a sandbox."
        ]
        async with vm_worker(harness.settings):
            assert await state() == ("ok", 200) and await doctor() == []
        host = await harness.vmhost()
        assert await state() == ("ok", 200)
        host.kill()
        monkeypatch.setattr(processes, "ALIVE_SECONDS", processes.BEAT_SECONDS + 2)

        async def noticed():
            return (await http.get("/health")).json().get("problems") == [
                "No VM host is up, and a pipeline has a sandbox."
            ]

        await eventually(noticed)


async def scraped(http):
    answer = await http.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
    samples = [each for family in text_string_to_metric_families(answer.text) for each in family.samples]
    return answer.text, {
        (each.name.removeprefix("perdure_"), *each.labels.values()): each.value for each in samples
    }


async def test_the_metrics_count_what_is_stuck(harness, http):
    def refund() -> None:
        raise ToolError("The bank declines.")

    @step(effect="once", undo=refund)
    def pay(input: str) -> str:
        if input == "doubt":
            raise ConnectionError
        return "paid"

    client = await harness.connect(tenant="acme")
    await client.for_tenant("idle").set_limits(vms=1)
    await client.add_webhook(str(http.base_url.join("/nowhere")), events=["request.opened"])
    async with harness.serve(Pipeline("p", input=str, steps=[pay, Approval("ok")])):
        runs = {
            name: await client.start("p", name, id=harness.unique(name)) for name in ("wait", "doubt", "debt")
        }
        requests = {name: await open_request(run) for name, run in runs.items()}
        await runs["debt"].cancel(undo=True)
        await open_request(runs["debt"], requests["debt"])
    await client.start("p", "no worker takes this one")
    await as_admin(harness, "UPDATE runs SET updated_at = updated_at - $1::interval", timedelta(hours=1))

    text, found = await scraped(http)
    counts = {
        name: found[name, "acme"]
        for name in ("requests_open", "doubts", "conflicts", "debts", "runs_blocked")
    }
    assert counts == {"requests_open": 3, "doubts": 1, "conflicts": 0, "debts": 1, "runs_blocked": 0}
    assert found["runs_stuck", "acme"] in (1, 2) and found["processes", "worker"] == 0 and "idle" not in text
    for age in ("oldest_request_seconds", "oldest_debt_seconds", "outbox_lag_seconds"):
        assert 0 < found[age, "acme"] < 900
    used = {name for rule in RULES for name in re.findall(r"perdure_(\w+)", rule["expr"])}
    assert used <= {key[0] for key in found}

    owner = await client.create_token("owner", roles=["*"])
    for headers in ({}, {"Authorization": f"Bearer {owner.token}"}):
        assert (await http.get("/metrics", headers=headers)).status_code == 401


async def test_each_alert_fires_when_it_should_and_has_a_line_in_the_runbook(tmp_path):
    def case(series, values, rule, labels=None):
        fired = (
            [{"exp_labels": labels | rule["labels"], "exp_annotations": filled(rule, labels)}]
            if labels is not None
            else []
        )
        return {
            "interval": "1m",
            "input_series": [{"series": series, "values": f"{values}x120"}],
            "alert_rule_test": [{"eval_time": "90m", "alertname": rule["alert"], "exp_alerts": fired}],
        }

    def filled(rule, labels):
        return {
            "summary": re.sub(
                r"{{ \$labels\.(\w+) }}", lambda m: labels[m[1]], rule["annotations"]["summary"]
            )
        }

    unreachable, no_worker, *others = RULES
    cases = [case('up{job="perdure"}', 0, unreachable, {}), case('up{job="perdure"}', 1, unreachable)]
    workers = 'perdure_processes{kind="worker"}'
    cases += [case(workers, 0, no_worker, {"kind": "worker"}), case(workers, 2, no_worker)]
    for rule in others:
        series = re.search(r"perdure_\w+", rule["expr"])[0] + '{tenant="acme", instance="a"}'
        cases += [case(series, 10**6, rule, {"tenant": "acme"}), case(series, 0, rule)]
    (tmp_path / "cases.yml").write_text(
        yaml.dump({"rule_files": [str(ROOT / "deploy/alerts.yml")], "tests": cases})
    )
    for arguments in (
        ("check", "rules", ROOT / "deploy/alerts.yml"),
        ("test", "rules", tmp_path / "cases.yml"),
    ):
        done = await run_command([system_program("promtool"), *arguments], {}, 60)
        assert done.code == 0, done
    runbook = re.findall(r"^\| `(Perdure\w+)` \|", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE)
    assert runbook == [rule["alert"] for rule in RULES]
