"""Tenants: their limits, secrets, quotas, OAuth consents and erasures."""
