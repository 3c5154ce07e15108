"""Runs the app's own functions under a timeout, and captures what they return or raise."""
