"""Payments under a quorum, for a worker that is killed. Each payment is a line in the file `PAYMENTS`."""

import json
import os
import signal

from perdure.activities.core import faults
from tests.paying import Payments


def record(payment):
    with open(os.environ["PAYMENTS"], "a") as file:
        print(json.dumps(payment), file=file)


def die(point, at, name):
    if point == os.environ.get("DIE_AT"):
        os.kill(os.getpid(), signal.SIGKILL)


faults.hooks.append(die)
pipeline = Payments(record=record).pipeline("tool", quorum=2, editable=["cents"])
