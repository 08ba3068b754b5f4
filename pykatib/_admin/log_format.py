"""The services' logs: a line of JSON for each record, or plain text on a terminal."""

import json
import logging
import os
import sys
from datetime import UTC, datetime

from pykatib._errors import BadInput

_LEVELS = ("debug", "info", "warning", "error")
# What a caller has passed as `extra` is whatever else a record holds.
_STANDARD = frozenset({*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"})


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{key: value for key, value in vars(record).items() if key not in _STANDARD},
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)


def log_to_stderr() -> None:
    level = os.environ.get("KATIB_LOG_LEVEL", "info").lower()
    if level not in _LEVELS:
        raise BadInput(f"KATIB_LOG_LEVEL is {level!r}. Use one of: {', '.join(_LEVELS)}.")
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(plain if sys.stderr.isatty() else JsonLines())
    logging.basicConfig(level=level.upper(), handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("alembic.runtime.plugins").setLevel(logging.WARNING)
