"""Every error that Perdure raises, in one tree."""


class PerdureError(Exception):
    """The root of the tree. `code` is stable across releases; the message is not."""

    code = "error"


class DefinitionError(PerdureError):
    """A pipeline, step or tool is declared wrongly: a mistake in the app's code."""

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
    """The call contradicts what is recorded: an id used with other input, a request already decided."""

    code = "conflict"


class Forbidden(PerdureError):
    """The caller lacks a role, or the tenant a permission."""

    code = "forbidden"


class RunFailed(PerdureError):
    """A run ended without a result. `status` is `failed`, `rejected` or `cancelled`."""

    code = "run_failed"

    def __init__(self, message: str, status: str = "failed") -> None:
        super().__init__(message)
        self.status = status


class ToolError(PerdureError):
    """Raised by a tool to say "this definitely did not happen". The model is told; nothing is retried."""

    code = "tool_error"


def error_from_code(code: str, message: str) -> PerdureError:
    """Rebuild an error that crossed Temporal as its code and message."""
    kinds = {kind.code: kind for kind in PerdureError.__subclasses__()}
    return kinds.get(code, PerdureError)(message)
