"""mini-swe-agent, unmodified, mends a failing test in a VM, and its `git push` waits for a person."""
