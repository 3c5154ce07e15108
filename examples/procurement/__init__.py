"""Buy something: five agents, a VM, a person's sign-off and one payment. Start with `app.py`."""
