"""Memory records: keeping, searching, revising and erasing them."""
