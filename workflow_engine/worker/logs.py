"""A worker's log: one JSON object a line, with the run and the call that it is about."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

current_job: ContextVar[tuple[str, int] | None] = ContextVar("current_job", default=None)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        run_id, seq = current_job.get() or (None, None)
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "runId": run_id,
            "seq": seq,
            "message": record.getMessage(),
            "cause": getattr(record, "cause", None),
            "exception": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps({name: value for name, value in fields.items() if value})


def set_up_logging(loglevel: int, logfile: str | None, **_: object) -> None:
    """Handles Celery's `setup_logging` signal. The engine logs more than its libraries do."""
    handler = logging.FileHandler(logfile) if logfile else logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=loglevel, force=True)
    logging.getLogger("workflow_engine").setLevel(min(loglevel, logging.INFO))
