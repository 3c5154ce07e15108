"""Durable multi-agent pipelines on Temporal."""
