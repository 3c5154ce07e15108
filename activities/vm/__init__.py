"""The VM worker's activities. They need no app code: a sandbox's settings are in the run's plan."""
