"""A run's ledger, and all that is worked out from it: partitions, requests, effects and debts."""

from perdure.store.ledger.access import Ledger

__all__ = ["Ledger"]
