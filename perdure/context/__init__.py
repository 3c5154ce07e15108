"""A model's context, as a view of the store. Nothing lives only in a prompt."""
