"""Runs the loop of another framework's agent, and answers its calls from the ledger or by making them."""
