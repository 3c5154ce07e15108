"""Perdure's Temporal activities, which do all of a run's I/O. Start at `agent_worker`."""
