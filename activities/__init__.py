"""Temporal activities: one module for each kind of call."""
