"""Benchmarks: each compares figures taken in one run."""
