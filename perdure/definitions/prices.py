"""What a model's tokens cost: as the app declares it, or as its provider has published it."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation

from perdure.errors import DefinitionError, PerdureError
from perdure.messages.models import Api, TokenCounts

Dollars = Decimal | str | int | float

_MOST_DOLLARS = 10**12
_SMALLEST = Decimal("1e-12")
# The names that genai-prices has for the makers of the APIs.
_PROVIDERS: dict[Api, str] = {
    "chat": "openai",
    "responses": "openai",
    "anthropic": "anthropic",
    "gemini": "google",
    "bedrock": "aws",
}


def dollars(given: object, what: str, error: type[PerdureError] = DefinitionError) -> Decimal:
    """Return an amount as a `Decimal`, or raise `error`. A float means the digits that it prints as."""
    if isinstance(given, Dollars) and not isinstance(given, bool):
        with suppress(InvalidOperation):
            if 0 <= (amount := Decimal(str(given))) <= _MOST_DOLLARS:
                return plain(amount)
    raise error(f"{what} takes dollars as a number from 0 up, such as '2.50', not {given!r:.60}.")


def plain(amount: Decimal) -> Decimal:
    """Return an amount to 12 places at most, without the zeros at its end."""
    return Decimal(f"{abs(amount).quantize(_SMALLEST).normalize():f}")


def in_dollars(amount: Decimal) -> str:
    """Format an amount for people, as in `$3.00` or `$0.0042`."""
    return f"${amount:,.2f}" if amount == round(amount, 2) else f"${plain(amount):,f}"


@dataclass(frozen=True)
class Price:
    """A model's prices, in dollars for a million tokens. Give each as text, such as `"0.3"`, or as a number.

    - `input`: the prompt's tokens.
    - `output`: the reply's tokens, thinking included.
    - `cached`: tokens of the prompt that are read from the provider's cache. By default, as `input`.
    - `cache_write`: tokens of the prompt that are written to that cache. By default, as `input`.
    """

    input: Dollars
    output: Dollars
    cached: Dollars | None = None
    cache_write: Dollars | None = None

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            if given is not None or name in ("input", "output"):
                dollars(given, f"Price: {name}")

    def of(self, counts: TokenCounts) -> Decimal:
        """Return what a call with these tokens costs."""
        billed = [
            (max(counts.prompt - counts.cached - counts.cache_written, 0), self.input),
            (counts.cached, self.input if self.cached is None else self.cached),
            (counts.cache_written, self.input if self.cache_write is None else self.cache_write),
            (counts.completion, self.output),
        ]
        return plain(sum((tokens * Decimal(str(price)) for tokens, price in billed), Decimal()) / 10**6)


def published(name: str, api: Api, base_url: str | None, counts: TokenCounts) -> Decimal | None:
    """Return what a call costs at the prices in genai-prices' own data, or None if it lacks the model.

    The provider is found by its address. An unknown address is taken for a proxy to the model's maker.
    """
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=max(counts.prompt, counts.cached + counts.cache_written),
        cache_read_tokens=counts.cached,
        cache_write_tokens=counts.cache_written,
        output_tokens=counts.completion,
    )
    if base_url:
        with suppress(LookupError, ValueError):
            return plain(calc_price(usage, name, provider_api_url=base_url).total_price)
    for provider in (_PROVIDERS[api], None):
        with suppress(LookupError, ValueError):
            return plain(calc_price(usage, name, provider_id=provider).total_price)
    return None
