"""The state machines of an effect and of its undo. They are pure: no I/O, and no knowledge of the ledger."""
