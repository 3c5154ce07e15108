"""The bodies of the signals that people and services send."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

# The signals that have a workflow look again at what it waits for, and open its run afresh.
WAKE = "perdure.wake"
RELOAD = "perdure.reload"
# A client's reason for cancelling a workflow. The run's epoch follows it.
CANCELLED_IN = "perdure.epoch="

# The name under which a decision that gives none is recorded.
ANONYMOUS = "unknown"

Verdict = Literal["approve", "reject", "resolve"]
_Name = Annotated[str, Field(min_length=1, max_length=300)]


class _Body(BaseModel):
    # A misspelt field could turn one decision into another, so unknown fields are refused.
    model_config = ConfigDict(extra="forbid")


class Decision(_Body):
    """The body of `approve`, `reject` and `resolve`, and of the `decide` update, which adds `decision`."""

    id: _Name
    decision: Verdict
    by: _Name = ANONYMOUS
    reason: str = Field(default="", max_length=10_000)
    happened: Any = None
    retry: bool = False
    # With an approval: new values for some of the request's editable fields.
    edits: dict[str, Any] | None = Field(default=None, max_length=1000)
    # Set by the client, so that it can find in the ledger whether this decision was recorded or refused.
    nonce: str | None = Field(default=None, pattern=r"^[0-9a-f]{1,64}$")
    # Shows that the HTTP API checked the sender's token and roles.
    proof: str | None = None

    @model_validator(mode="after")
    def _one_resolution(self) -> Self:
        given = ("happened" in self.model_fields_set) + self.retry
        if self.decision == "resolve" and given != 1:
            raise ValueError('give either "happened", with the result, or "retry": true')
        if self.decision != "resolve" and given:
            raise ValueError('"happened" and "retry" belong to resolve')
        if self.decision != "approve" and self.edits:
            raise ValueError('"edits" belongs to approve')
        return self


class Event(_Body):
    """The body of `event`. `name` is a Wait step's, or the key of a call that finishes later."""

    name: _Name
    value: Any = None
    # An event with the id of an earlier one is a repeat of it.
    id: _Name | None = None
    nonce: str | None = Field(default=None, pattern=r"^[0-9a-f]{1,64}$")
