"""The long-running commands' log. It names tenants, and never a device, a VIN or a place."""

import datetime as dt
import json
import logging
import os

FORMAT_VARIABLE = "ODOLAKE_LOG_FORMAT"  # in the environment, so that child processes follow it


class JsonLines(logging.Formatter):
    """One object a record, with whatever the caller gave as `extra={"fields": …}`."""

    def format(self, record: logging.LogRecord) -> str:
        time = dt.datetime.fromtimestamp(record.created, dt.UTC)
        line = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def start_logging() -> None:
    handler = logging.StreamHandler()
    if os.environ.get(FORMAT_VARIABLE) == "json":
        handler.setFormatter(JsonLines())
        logging.captureWarnings(True)
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING, handlers=[handler]
    )
    logging.getLogger("odolake_collector").setLevel(logging.INFO)
