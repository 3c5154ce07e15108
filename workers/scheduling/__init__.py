"""Pipelines' schedules: a Temporal Schedule for each, and the run that each of its ticks starts."""
