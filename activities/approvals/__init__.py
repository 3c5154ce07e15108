"""Approvals that were given earlier, and must still hold when an effect starts."""
