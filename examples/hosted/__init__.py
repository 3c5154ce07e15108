"""A refund desk, written in each of three other frameworks and hosted by Perdure."""
