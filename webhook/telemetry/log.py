"""Structured logs: one JSON object a line, on standard error."""

import json
import logging
import traceback
from datetime import UTC, datetime

_logger = logging.getLogger("pruneguard")
_logger.addHandler(logging.NullHandler())  # only the server logs; the other commands print messages


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    """Log one line. `event` is a fixed name to search for, and `fields` become keys of the JSON object."""
    _logger.log(level, event, extra={"fields": fields})


def log_failure(event: str, error: BaseException, **fields: object) -> None:
    """Log an unexpected error's type and origin, but not its text, which could quote a Secret."""
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    where = [f"{frame.filename.rpartition('/')[2]}:{frame.lineno} {frame.name}" for frame in frames]
    log(event, logging.ERROR, error=type(error).__name__, where=where, **fields)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            line["error"] = record.exc_info[0].__name__
        return json.dumps(line, default=str)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    _logger.setLevel(logging.INFO)
