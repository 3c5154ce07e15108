"""A model, and the API by which it is reached."""

import json
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, get_args

from perdure.definitions.options import Duration, at_least, by_text, flag, of_type, seconds, text
from perdure.definitions.prices import Price
from perdure.errors import DefinitionError
from perdure.messages.models import Api

APIS: tuple[Api, ...] = get_args(Api)
_OWN_FIELDS = {"messages", "tools", "model", "stream", "n"}
# What the other APIs call the conversation.
_OWN_FIELDS_OF: dict[Api | None, set[str]] = {
    "responses": {"input", "instructions", "previous_response_id", "conversation", "background"},
    "anthropic": {"system"},
    "gemini": {"contents", "systemInstruction"},
    "bedrock": {"modelId", "system", "toolConfig"},
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@dataclass(frozen=True)
class Model:
    """A model, and how to reach it.

    - `name`: the server's name for the model. By default, `PERDURE_MODEL`.
    - `window`: the most tokens that the model takes in one call.
    - `base_url`: the server's address. By default, the API's own variable, such as `OPENAI_BASE_URL`.
    - `api_key_env`: the environment variable that holds the API key. By default, the API's own.
    - `params`: more fields for each request's body, in the API's own terms, such as `{"temperature": 0}`.
    - `timeout`: seconds or a `timedelta` for each request.
    - `retries`: how often to try again after a failure that may pass.
    - `api`: `chat`, `responses`, `anthropic`, `gemini` or `bedrock`. By default, `PERDURE_MODEL_API`.
    - `headers`: more headers for each request.
    - `stream`: whether its replies are streamed, so that people can watch them being written.
    - `price`: what its tokens cost, if that is not its published price.
    """

    name: str | None = None
    _: KW_ONLY
    window: int = 128_000
    base_url: str | None = None
    api_key_env: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    timeout: Duration = 600
    retries: int = 8
    api: Api | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    stream: bool = False
    price: Price | None = None

    def __post_init__(self) -> None:
        text(self.name, "Model: name")
        text(self.base_url, "Model: base_url")
        of_type(self.api_key_env, str | None, "Model: api_key_env", "the name of a variable")
        try:
            json.dumps(
                by_text(
                    of_type(self.params, Mapping, "Model: params", "a dict"), object, "Model: params", "JSON"
                )
            )
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"Model: params must be JSON ({error}).") from None
        at_least(self.window, 1, "Model: window")
        at_least(self.retries, 0, "Model: retries")
        seconds(self.timeout, "Model: timeout")
        if self.api not in (None, *APIS):
            raise DefinitionError(f"Model: api must be one of {', '.join(APIS)}, not {self.api!r}.")
        if taken := (_OWN_FIELDS | _OWN_FIELDS_OF.get(self.api, set())) & self.params.keys():
            raise DefinitionError(f"Model: params can't set {min(taken)!r}, which Perdure sets itself.")
        headers = of_type(self.headers, Mapping, "Model: headers", "a dict")
        for name, value in by_text(headers, str, "Model: headers", "text").items():
            # The value is not repeated, since it may be a key.
            if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
                raise DefinitionError(
                    f"Model: headers has {name!r}, which no HTTP header can carry as it is."
                )
        flag(self.stream, "Model: stream")
        of_type(self.price, Price | None, "Model: price", "a Price")
