"""The log that people read: a line for each thing that happened, and never a message's text."""

import logging
import time
from datetime import UTC, datetime
from typing import Any

import orjson

from billhook.connectors.worker import explain

REPEAT_S = 60.0

log = logging.getLogger("billhook")


def tell(event: str, text: str, level: int = logging.INFO, **facts: Any) -> None:
    """Log one line. In JSON the facts are fields, and as text they follow it."""
    shown = "".join(f" {name}={value!r}" for name, value in facts.items())
    extra = {"facts": {"event": event, **facts}}
    log.log(level, "%s: %s%s", event, text, shown and f";{shown}", extra=extra)


class _Discreet(logging.Filter):
    """Keeps exceptions' text out of the log, and lets other loggers repeat only once a minute."""

    def __init__(self) -> None:
        super().__init__()
        self._said_at: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1]:
            record.msg = f"{record.getMessage().strip()}: {explain(record.exc_info[1])}"
            record.args = record.exc_info = None
        if record.name == log.name:
            return True
        place, now = (record.pathname, record.lineno), time.monotonic()
        if now - self._said_at.get(place, -REPEAT_S) < REPEAT_S:
            return False
        self._said_at[place] = now
        return True


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
        }
        return orjson.dumps(line | getattr(record, "facts", {})).decode()


def configure_logging(log_format: str = "text") -> None:
    """Log to standard error, unless the program has set logging up itself."""
    handler = logging.StreamHandler()
    handler.addFilter(_Discreet())
    as_text = logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s")
    handler.setFormatter(_JsonLines() if log_format == "json" else as_text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
    logging.getLogger("kafka.net.selector").setLevel(logging.ERROR)  # It warns of any busy CPU.
