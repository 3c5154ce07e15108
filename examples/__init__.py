"""Apps that run without an API key."""
