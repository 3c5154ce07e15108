"""What every activity is built from: its context, the worker's shared state, and the wrapper for Temporal."""
