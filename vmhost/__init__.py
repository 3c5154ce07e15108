"""Runs, snapshots and wakes VMs. Knows nothing of pipelines or Temporal."""
