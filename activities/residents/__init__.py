"""The activities of a resident's workflow."""
