"""Stores Python values so that they are read back equal. docs/values.md describes this for users.

A `Stored` value has its JSON, which models and clients see. Where JSON would lose something, as with a
tuple, a `Decimal` or a secret, it also has an exact form, which `tree.py` describes. `capture` makes a
`Stored` from any value, and a `Contract` validates one against a declared type and turns it back into a
value.

In this package, a record is an instance of a pydantic model or of a dataclass.
"""

from perdure.values.capturing import capture, peek
from perdure.values.contract import Contract
from perdure.values.problems import Misfit, problems
from perdure.values.stored import Stored

__all__ = ["Contract", "Misfit", "Stored", "capture", "peek", "problems"]
