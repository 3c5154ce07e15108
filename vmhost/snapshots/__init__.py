"""Snapshots as verified chunks over a shared template, in a folder or on S3."""
