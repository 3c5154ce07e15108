"""A tenant's limits, tool policy and secrets, as a worker applies them."""
