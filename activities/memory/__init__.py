"""Long-term memory, as an agent reads and writes it."""
