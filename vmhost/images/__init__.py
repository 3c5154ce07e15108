"""Builds what VMs start from: a Debian or OCI image, and a booted template on top of it."""
