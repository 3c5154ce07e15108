"""A law firm drafts a contract, reviews it two ways at once, and revises it. Start with `app.py`."""
