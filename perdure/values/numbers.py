"""JSON numbers with more digits than a float holds."""

from decimal import Decimal
from typing import Self


class Digits(float):
    """A float that remembers how it was written. Pydantic makes a `Decimal` from a float's `str`."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = str(text)
        return number

    def __str__(self) -> str:
        return self.text


def parse_number(text: str) -> float:
    """Parse a number for `json.loads(parse_float=...)`, as `Digits` if a float would lose some of it."""
    number = float(text)
    # A float holds any 15 digits, so shorter numbers need no comparison.
    if len(text) <= 15 or len(text.lower().partition("e")[2]) > 4 or Decimal(text) == Decimal(repr(number)):
        return number
    return Digits(text)
