"""Activities about a whole run: opening and closing it, and taking its signals."""
