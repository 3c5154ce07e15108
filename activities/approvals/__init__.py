"""Requests, approvals and checks: asking for them, and making sure that they still hold."""
