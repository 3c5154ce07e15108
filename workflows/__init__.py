"""Temporal workflows that interpret a plan. Deterministic: no I/O and no user code."""
