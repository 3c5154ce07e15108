"""A server that programs in a VM pay, over HTTP or HTTPS."""

import threading

from perdure import Allow, Sandbox
from tests.sandboxing import LONG
from tests.vmhost.outside import Site


class Bank(Site):
    """Answers each POST with its number. `/slow` answers once `gate` is set."""

    def __init__(self, tls=False):
        super().__init__({"/pay": self._pay, "/slow": lambda r: self.gate.wait(LONG) and self._pay(r)}, tls)
        self.gate = threading.Event()

    def _pay(self, request):
        request.answer(b"receipt %d" % len(self.paid))

    @property
    def paid(self):
        return [seen.body.decode() for seen in self.seen if seen.method == "POST"]

    def sandbox(self, **rules):
        return Sandbox(allow=[Allow(self.host, methods=["POST"], **{"approval": True} | rules)])

    def pay(self, body="5", path="/pay"):
        return f"curl -sS --max-time 10 -d '{body}' {self.url}{path}"
