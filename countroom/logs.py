"""The daemon's log: one JSON object a line on standard error, or plain words on a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime

from indexer.secrets import scrub

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), scrub(record.getMessage())
        details = {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info:
            details["traceback"] = self.formatException(record.exc_info)
        # Value by value: JSON's escapes would disguise a secret, and a secret that is a plain word would spoil a key.
        details = {name: v if isinstance(v, int | float | None) else scrub(str(v)) for name, v in details.items()}
        if sys.stderr.isatty():
            pairs = "".join(f" {name}={value}" for name, value in details.items())
            return f"{time[11:19]} {level:7} {message}{pairs}"
        return json.dumps({"time": time, "level": level, "message": message, **details})


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    for name in ("countroom", "indexer"):
        logging.getLogger(name).setLevel(logging.INFO)
    for name in ("urllib3", "psycopg"):
        logging.getLogger(name).propagate = False  # We report their failures ourselves, without the URLs.
        logging.getLogger(name).addHandler(logging.NullHandler())
