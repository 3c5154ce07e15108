"""A real Temporal server and a real PostgreSQL on loopback, for `perdure dev`, the demo and tests."""

from perdure.workers.devstack.process import Process
from perdure.workers.devstack.stack import Stack

__all__ = ["Process", "Stack"]
