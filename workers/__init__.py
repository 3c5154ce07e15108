"""The processes: agent worker, VM worker, HTTP API, dev stack and CLI."""
