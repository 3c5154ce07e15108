"""The one way in which a value is stored and read back. docs/values.md describes it for users.

A `Stored` value is its JSON, which models and clients see, and where that is not enough, an exact form.
`capture` makes one from any value, and a `Contract` turns one into a value of a declared type.
"""

from perdure.values.capturing import capture, peek
from perdure.values.contract import Contract
from perdure.values.problems import Misfit, problems
from perdure.values.stored import Stored

__all__ = ["Contract", "Misfit", "Stored", "capture", "peek", "problems"]
