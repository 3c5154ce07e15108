"""Builds and reads back a model's prompt from stored data, so that nothing exists only in a prompt."""
