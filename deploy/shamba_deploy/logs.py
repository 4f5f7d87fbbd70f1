"""A service's log: plain lines on a terminal, and one JSON object a line anywhere else."""

import json
import logging
import os
import sys
import threading
from datetime import UTC, datetime

from prometheus_client import Counter

from shamba_featurestore.errors import ShambaError

_LEVELS = ("debug", "info", "warning", "error")
_PACKAGES = ("featurestore", "stream", "models", "scoring", "deploy")
_ENTRIES = Counter("shamba_log_entries", "Entries in this process's log.", ["level"])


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
    level = os.environ.get("SHAMBA_LOG_LEVEL", "").lower() or "info"
    if level not in _LEVELS:
        raise ShambaError(f"SHAMBA_LOG_LEVEL is {level!r}. Use one of: {', '.join(_LEVELS)}.")
    handler = logging.StreamHandler()
    plain = logging.Formatter("%(asctime)s %(levelname)s %(threadName)s: %(message)s")
    handler.setFormatter(plain if sys.stderr.isatty() else JsonFormatter())
    handler.addFilter(_count)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in _PACKAGES:
        logging.getLogger(f"shamba_{package}").setLevel(level.upper())
    for name in _LEVELS:
        _ENTRIES.labels(name)  # Prometheus sees no rise in a series that first appears at 1.
    # Python would print these two kinds as bare lines, which a log collector cannot read.
    logging.captureWarnings(True)
    threading.excepthook = _log_death


def _count(record: logging.LogRecord) -> bool:
    _ENTRIES.labels(record.levelname.lower()).inc()
    return True


def _log_death(death: threading.ExceptHookArgs) -> None:
    logging.getLogger(__name__).error("A thread died", exc_info=death.exc_value)
