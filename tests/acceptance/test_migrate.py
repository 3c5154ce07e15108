"""`perdure migrate` registers the search attributes, and migrates the schema whatever Temporal does."""

import json
import socket
import time
from pathlib import Path

import pytest
from temporalio.service import RPCError, RPCStatusCode

from perdure.client.temporal import connect_temporal
from perdure.errors import SetupError
from perdure.testing import eventually
from perdure.workers import search_attributes
from perdure.workers.devstack.postgres import OWNER, WORKER


@pytest.fixture
async def migrate(harness, stack):
    """Runs `perdure migrate` on a new database, and checks that it succeeds."""
    name = harness.unique("fresh")
    await stack.postgres.create_database(name)
    urls = {
        "PERDURE_DATABASE_URL": stack.postgres.url(WORKER, name),
        "PERDURE_MIGRATE_URL": stack.postgres.url(OWNER, name),
    }

    async def run(**env):
        done = await harness.cli("migrate", env=urls | env)
        assert done.code == 0, done
        return done

    return run


@pytest.fixture
async def namespace(harness):
    name = harness.unique("fresh")
    assert (await harness.temporal("operator", "namespace", "create", "-n", name)).code == 0

    async def usable():
        return (await harness.temporal("operator", "search-attribute", "list", "-n", name)).code == 0

    await eventually(usable)
    return name


async def add_attribute(harness, namespace, name, kind):
    command = ("operator", "search-attribute", "create", "-n", namespace, "--name", name, "--type", kind)
    assert (await harness.temporal(*command)).code == 0


async def test_it_adds_the_attributes_once(harness, migrate, namespace):
    assert (
        "Added PerdureStatus, PerdureTenant, PerdureLabels"
        in (await migrate(TEMPORAL_NAMESPACE=namespace)).stdout
    )
    listed = await harness.temporal("operator", "search-attribute", "list", "-n", namespace)
    assert "PerdureStatus" in listed.stdout and "PerdureTenant" in listed.stdout
    again = await migrate(TEMPORAL_NAMESPACE=namespace)
    assert ("has Perdure's search attributes" in again.stdout, again.stderr) == (True, "")


async def test_it_adds_only_what_is_missing(harness, migrate, namespace):
    await add_attribute(harness, namespace, "PerdureStatus", "Keyword")
    assert "Added PerdureTenant, PerdureLabels to" in (await migrate(TEMPORAL_NAMESPACE=namespace)).stdout


async def test_it_names_an_attribute_of_another_type(harness, migrate, namespace):
    await add_attribute(harness, namespace, "PerdureStatus", "Int")
    assert "PerdureStatus with another type" in (await migrate(TEMPORAL_NAMESPACE=namespace)).stderr


async def test_a_missing_namespace_does_not_stop_it(harness, migrate):
    done = await migrate(TEMPORAL_NAMESPACE=harness.unique("absent"))
    assert "Applied migrations: 1" in done.stdout
    assert "refuses" in done.stderr and search_attributes.HOW_TO_ADD in done.stderr


@pytest.mark.parametrize(("listens", "cause"), [(False, "connection refused"), (True, "did not answer")])
async def test_it_does_not_wait_long_for_a_temporal_that_is_away(migrate, listens, cause):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        began = time.monotonic()
        done = await migrate(TEMPORAL_ADDRESS=f"127.0.0.1:{silent.getsockname()[1]}")
    assert time.monotonic() - began < 30
    assert "Applied migrations: 1" in done.stdout
    assert cause in done.stderr and search_attributes.HOW_TO_ADD in done.stderr


@pytest.mark.parametrize("status", [RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNIMPLEMENTED])
async def test_a_server_that_keeps_its_operator_service_closed_is_a_refusal(harness, monkeypatch, status):
    async def refuse(request):
        raise RPCError("Request unauthorized.", status, b"")

    temporal = await connect_temporal(harness.settings)
    monkeypatch.setattr(temporal.operator_service, "list_search_attributes", refuse)
    assert await search_attributes.are_usable(temporal)
    with pytest.raises(SetupError, match="refuses"):
        await search_attributes.add_missing(temporal)


async def test_a_worker_adds_the_attributes_that_migrate_could_not(harness, namespace):
    env = {"TEMPORAL_NAMESPACE": namespace, "PERDURE_LOG_FORMAT": "json"}
    worker = await harness.worker(Path(__file__).with_name("cli_app.py"), env=env)
    await worker.stop()
    lines = [json.loads(line) for line in worker.output().splitlines() if not line.startswith("Ready")]
    assert any("search attributes from its next start" in line["message"] for line in lines)
    listed = await harness.temporal("operator", "search-attribute", "list", "-n", namespace)
    assert "PerdureStatus" in listed.stdout and "PerdureTenant" in listed.stdout
