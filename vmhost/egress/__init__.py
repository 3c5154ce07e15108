"""A guest's only way out: an HTTP proxy on the VM host, for the hosts that its sandbox names."""

from perdure.vmhost.egress.gate import Guest
from perdure.vmhost.egress.log import EgressLog, EgressRequest, Outcome
from perdure.vmhost.egress.rules import parse_allow
from perdure.vmhost.egress.service import Egress
from perdure.vmhost.egress.tunnel import Tunnel

__all__ = ["Egress", "EgressLog", "EgressRequest", "Guest", "Outcome", "Tunnel", "parse_allow"]
