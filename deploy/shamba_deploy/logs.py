"""A service's log: plain lines on a terminal, and one JSON object a line anywhere else."""

import json
import logging
import os
import sys
from datetime import UTC, datetime


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "part": record.threadName,
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return json.dumps(fields)


def configure() -> None:
    """Log to standard error: Shamba at SHAMBA_LOG_LEVEL (info), and libraries' warnings."""
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)s %(threadName)s: %(message)s")
    handler.setFormatter(plain if sys.stderr.isatty() else JsonFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    level = os.environ.get("SHAMBA_LOG_LEVEL", "info").upper()
    for package in ("featurestore", "stream", "scoring", "deploy"):
        logging.getLogger(f"shamba_{package}").setLevel(level)
