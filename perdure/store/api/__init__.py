"""What only the HTTP API and the console keep or read: tokens, webhooks and totals."""
