"""A personal assistant that lasts: memory, reminders and a VM of its own. Start with `app.py`."""
