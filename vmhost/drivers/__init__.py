"""The VMMs that can run a sandbox, behind one interface."""
