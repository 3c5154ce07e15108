"""The plain data that crosses Temporal. It is all that the workflows import."""
