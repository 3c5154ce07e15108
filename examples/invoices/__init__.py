"""An example that reads an invoice PDF, and pays it after approval."""
