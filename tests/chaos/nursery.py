"""Forks real workers from one process that has done the imports, so that a restart costs little."""

import asyncio
import dataclasses
import gc
import logging
import os
import sys
import traceback
import uuid

from temporalio.worker._worker import load_default_build_id

from perdure.activities.calls import attempts
from perdure.activities.core import faults
from perdure.activities.usercode import calling
from perdure.definitions import App
from perdure.settings import Settings
from perdure.store.ledger.history import CallHistory
from perdure.workers.agent import agent_worker
from perdure.workers.vm import vm_worker
from tests.chaos import app, calls, hosted_app, order_app, wire


def main():
    # The SDK hashes every loaded module once for each process, which is most of a worker's start.
    load_default_build_id()
    # Each worker would otherwise copy the whole heap as soon as it collects garbage.
    gc.freeze()
    print("Ready", flush=True)
    born = None
    while order := wire.ask("order", born=born):
        # A pid is kept until its worker is replaced, so that the harness can't signal a stranger.
        if order["replaces"]:
            os.waitpid(order["replaces"], 0)
        if (born := os.fork()) == 0:
            _live(order)


def _live(order):
    try:
        os.environ.update(order["env"])
        layout = f"%(asctime)s {order['name']} %(process)d %(name)s: %(message)s"
        logging.basicConfig(format=layout, level=logging.WARNING)
        if wire.REPEAT_CALLS in os.environ:
            _break_deduplication()
        faults.hooks.append(_stand)
        asyncio.run(_serve(order["role"]))
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(1)


def _stand(point, ref, name):
    wire.ask("reach", point=point, name=name, **calls.whereabouts())
    if point == "after_intent":
        calls.note_release()


async def _serve(role):
    settings, served = Settings(), App([*app.PIPELINES, *hosted_app.PIPELINES, *order_app.PIPELINES])
    serving = False
    while True:
        try:
            async with vm_worker(settings) if role == "vm" else agent_worker(served, settings):
                serving = True
                await wire.ask_async("serving")
                await asyncio.Event().wait()
        except Exception as error:
            if serving:
                raise
            # A worker refuses to start while a server is down, and whatever supervises it tries again.
            logging.warning("Could not start: %r", error)
            await asyncio.sleep(0.3)


def _break_deduplication():
    """Behave like a plain retry: any call is made again, under a new key."""
    make_call = calling.make_call

    async def with_new_key(*arguments, **options):
        call = await make_call(*arguments, **options)
        return call and dataclasses.replace(call, key=str(uuid.uuid4()))

    async def always(self):
        return True

    calling.make_call = with_new_key
    attempts.Invocation.may_repeat = always
    CallHistory._is_once = False


if __name__ == "__main__":
    main()
