"""The HTTP API, and the process that serves it with the console and sends webhooks."""
