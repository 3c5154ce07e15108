"""Every error that Perdure raises, in one tree."""


class PerdureError(Exception):
    """The base class of Perdure's errors. Tell them apart by class or `code`, since messages may change."""

    code = "error"


class DefinitionError(PerdureError):
    """A pipeline, step or tool is declared wrongly. The fix is in the app's code."""

    code = "bad_definition"


class SetupError(PerdureError):
    """A program, setting or migration that Perdure needs is missing or wrong."""

    code = "bad_setup"


class Unavailable(PerdureError):
    """Temporal or PostgreSQL can't be reached. The same call may work later."""

    code = "unavailable"


class InvalidInput(PerdureError):
    """A value given to Perdure is malformed or over a limit."""

    code = "invalid_input"


class NotFound(PerdureError):
    """No pipeline, run, request or partition has that name."""

    code = "not_found"


class Conflict(PerdureError):
    """The call contradicts what is recorded, as when a run's id is reused with other input."""

    code = "conflict"


class Forbidden(PerdureError):
    """The caller lacks a role that the call needs, or the tenant lacks a permission."""

    code = "forbidden"


class RunFailed(PerdureError):
    """A run ended without a result. `status` is `failed`, `rejected` or `cancelled`."""

    code = "run_failed"

    def __init__(self, message: str, status: str = "failed") -> None:
        super().__init__(message)
        self.status = status


class ToolError(PerdureError):
    """Raise this in a tool or step to say that the call definitely did not happen.

    The call is not retried. From a tool, the message goes to the model, and from a step it fails the run.
    After any other exception, Perdure assumes that the call may have happened.
    """

    code = "tool_error"


def error_from_code(code: str, message: str) -> PerdureError:
    """Rebuild an error from the code and message that were sent through Temporal."""
    kinds = {kind.code: kind for kind in PerdureError.__subclasses__()}
    return kinds.get(code, PerdureError)(message)
