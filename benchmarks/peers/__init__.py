"""Perdure beside its peers, on one machine, one model and one set of servers: `make bench`."""
