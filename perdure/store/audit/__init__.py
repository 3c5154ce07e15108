"""Checks a stored ledger against the guarantees, a page at a time. It reads facts only, and no payloads."""
