"""Records carry the tenant, run and position, and the commands write them as text or JSON."""

import asyncio
import json
import logging
import subprocess
import sys

import pytest

from perdure.logs import about, apart, logger


def fields(caplog):
    return [(record.tenant, record.run, record.position) for record in caplog.records]


def test_a_block_adds_to_the_enclosing_one_until_it_ends(caplog):
    with about(tenant="acme", run="r-1"):
        with pytest.raises(KeyError), about(run="r-2", position="pay:0.0"):
            logger.warning("inner")
            raise KeyError
        logging.getLogger("perdure.vmhost.slot").warning("from a child logger")
    logger.warning("outside")
    assert fields(caplog) == [("acme", "r-2", "pay:0.0"), ("acme", "r-1", None), (None, None, None)]


def test_work_apart_keeps_only_the_tenant(caplog):
    with about(tenant="acme", run="r-1", position="pay:0.0"):
        with apart():
            logger.warning("apart")
        logger.warning("after")
    assert fields(caplog) == [("acme", None, None), ("acme", "r-1", "pay:0.0")]


async def test_tasks_and_threads_keep_their_own_fields(caplog):
    async def work(run):
        with about(run=run):
            await asyncio.sleep(0)
            await asyncio.to_thread(logger.warning, run)

    await asyncio.gather(work("a"), work("b"))
    assert sorted((record.message, record.run) for record in caplog.records) == [("a", "a"), ("b", "b")]


def test_an_app_can_use_the_same_names_in_its_own_records(caplog):
    with about(tenant="acme", run="r-1"):
        logging.getLogger("perdure_app").warning("mine", extra={"run": 7})
    [record] = caplog.records
    assert (record.run, hasattr(record, "tenant")) == (7, False)


SERVICE = """
import logging, sys, warnings
from perdure.logs import about, logger
from perdure.workers.cli.arguments import Format
from perdure.workers.cli.running import until_signalled

async def service():
    logger.debug("too fine")
    with about(tenant="acme", run="r-1"):
        logger.info("two\\nlines \\x1b[2J")
        try:
            1 / 0
        except ZeroDivisionError:
            logger.exception("failed")
    logging.getLogger("other").warning("not Perdure's")
    warnings.warn("a warning")

until_signalled(service(), "info", Format(sys.argv[1]))
"""


def logged(log_format):
    command = [sys.executable, "-c", SERVICE, log_format]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_text_shows_the_fields_that_are_known():
    text = logged("text")
    assert " INFO perdure [tenant=acme run=r-1]: two\nlines \\x1b[2J\n" in text
    assert " WARNING other: not Perdure's\n" in text
    assert "ZeroDivisionError" in text
    assert "too fine" not in text


def test_json_is_one_object_on_each_line():
    first, failed, other, warning = map(json.loads, logged("json").splitlines())
    assert first.pop("time").endswith("+00:00")
    assert first == {
        "level": "info",
        "logger": "perdure",
        "message": "two\nlines \x1b[2J",
        "tenant": "acme",
        "run": "r-1",
        "position": None,
    }
    assert "ZeroDivisionError" in failed["exception"]
    assert (other["logger"], other["run"]) == ("other", None)
    assert "a warning" in warning["message"]
