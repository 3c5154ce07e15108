"""Writes a long-running command's log to standard error, as text or as one JSON object per line."""

import json
import logging
from datetime import UTC, datetime

from perdure.logs import FIELDS, logger
from perdure.workers.cli.arguments import Format
from perdure.workers.cli.terminal import printable


def log_to_stderr(level: str, log_format: Format) -> None:
    """Log Perdure's records from `level` up, and other libraries' warnings, unless the app has a handler."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if log_format is Format.json else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logger.setLevel(level.upper())
    if log_format is Format.json:
        logging.captureWarnings(True)
        _forward_temporal_core()


def _forward_temporal_core() -> None:
    """Send the log of the SDK's Rust core through `logging`. By default it prints its own lines of text."""
    from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

    forwarded = LoggingConfig(
        LoggingConfig.default.filter, LogForwardingConfig(logging.getLogger("temporalio"))
    )
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=forwarded)), error_if_already_set=False)


class TextFormatter(logging.Formatter):
    """Formats a record as `TIME LEVEL LOGGER [tenant=… run=… position=…]: MESSAGE`, less unknown fields."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        known = [f"{name}={value}" for name in FIELDS if (value := getattr(record, name, None)) is not None]
        fields = f" [{' '.join(known)}]" if known else ""
        return f"{self.formatTime(record)} {record.levelname} {record.name}{fields}: {record.message}"

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class JsonFormatter(logging.Formatter):
    """Formats a record as a JSON object on one line of ASCII. An unknown field is null."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: getattr(record, name, None) for name in FIELDS},
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        # An app's own records may hold anything under the names of the fields.
        return json.dumps(line, default=str)
