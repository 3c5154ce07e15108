"""Runs each of the app's functions in a process apart from the worker, so that its crash harms no other.

`forker` starts the processes, `child` is what runs in each, `pool` hands them jobs from the worker, and
`channel` carries the messages between the two.
"""
