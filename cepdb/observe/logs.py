"""Log lines, as text or as JSON. Both show the fields that were given as `extra`."""

import json
import logging
import time

from pythonjsonlogger.core import RESERVED_ATTRS
from pythonjsonlogger.json import JsonFormatter


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = (
            f"{name}={json.dumps(value, default=str, ensure_ascii=False)}"
            for name, value in vars(record).items()
            if name not in RESERVED_ATTRS
        )
        return " ".join([super().formatMessage(record), *fields])


def start(form: str, level: str) -> None:
    formatter: logging.Formatter
    if form == "json":
        names = {"asctime": "time", "levelname": "level", "name": "logger"}
        formatter = JsonFormatter("%(asctime)s %(levelname)s %(name)s %(process)d %(message)s", rename_fields=names)
    else:
        formatter = _TextFormatter("%(asctime)s %(levelname)s %(message)s")
    formatter.converter = time.gmtime
    formatter.default_time_format, formatter.default_msec_format = "%Y-%m-%dT%H:%M:%S", "%s.%03dZ"
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    # Libraries say only what is wrong: their debugging lines may spell out how they connect.
    logging.basicConfig(level=max(logging.WARNING, getattr(logging, level.upper())), handlers=[handler], force=True)
    logging.getLogger("cepdb").setLevel(level.upper())
    logging.captureWarnings(True)
