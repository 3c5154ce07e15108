"""The clerk, for a worker that is killed. Each payment is a line in the file `PAYMENTS`."""

import json
import os
import signal

from perdure.activities.core import faults
from tests.integration.hosted.office import Office


def record(payment):
    with open(os.environ["PAYMENTS"], "a") as file:
        print(json.dumps(payment), file=file)


def die(point, at, name):
    if f"{point} {name}" == os.environ.get("DIE_AT"):
        os.kill(os.getpid(), signal.SIGKILL)


faults.hooks.append(die)
pipeline = Office(record).pipeline(os.environ["FRAMEWORK"], **json.loads(os.environ.get("PAY", "{}")))
