"""A research team fills a table from a folder of documents. Start with `app.py`."""
