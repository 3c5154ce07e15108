"""The agent that runs inside each VM. It may use the standard library of Python 3.11 only."""
