"""The fixtures for real VMs, of which `driver` follows PERDURE_TEST_DRIVER."""

from tests.vmhost.conftest import configure, driver, leases, open_host, shared, tenant

__all__ = ["configure", "driver", "leases", "open_host", "shared", "tenant"]
