"""Measures hosted agents beside their frameworks' own durable integrations."""
