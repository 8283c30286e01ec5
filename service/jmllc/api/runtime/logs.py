"""One line for each event, as text or JSON. No feature value or key is ever passed in."""

import logging
from datetime import UTC, datetime
from typing import Any

import orjson

from jmllc.api.settings import LogFormat

logger = logging.getLogger("jmllc")


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self.as_json:
            head = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
            return orjson.dumps(head | fields).decode()
        pairs = (f"{name}={orjson.dumps(value).decode()}" for name, value in fields.items())
        return " ".join([time, record.levelname, record.getMessage(), *pairs])


def log(level: int, message: str, /, **fields: Any) -> None:
    logger.log(level, message, extra={"fields": fields})


def logging_config(format: LogFormat) -> dict[str, Any]:
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"lines": {"()": Formatter, "as_json": format == "json"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "lines"}},
        "loggers": {
            name: {"handlers": ["stderr"], "level": "INFO", "propagate": False} for name in ("jmllc", "uvicorn")
        },
    }
