"""Builds what VMs start from: a Debian image, and a booted template on top of it."""
