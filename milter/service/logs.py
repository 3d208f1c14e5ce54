"""The daemon's log, on standard error, and its line for each message."""

import logging
import os
import sys

from classifier.text import printable
from milter.filtering.screening import Screened
from milter.settings import Settings

log = logging.getLogger(__name__)

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}  # syslog's; 3 is an error


class _Journal(logging.Formatter):
    """The journal adds the time and the process, and reads the priority from a prefix."""

    def format(self, record: logging.LogRecord) -> str:
        return f"<{_PRIORITIES.get(record.levelno, 3)}>{super().format(record)}"


def start(settings: Settings) -> None:
    # No line shows its source or thread, and finding those slows each message.
    logging._srcfile, logging.logThreads, logging.logMultiprocessing = None, False, False
    handler = logging.StreamHandler()
    stream = os.fstat(sys.stderr.fileno())
    if os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}":
        handler.setFormatter(_Journal())
    else:
        layout = "%(asctime)s hamwise[%(process)d] %(levelname)s %(message)s"
        handler.setFormatter(logging.Formatter(layout, "%Y-%m-%dT%H:%M:%S%z"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    set_level(settings)


def set_level(settings: Settings) -> None:
    # Libraries stay at warnings: below that, aiosmtpd logs every command and line of mail.
    for package in ("hamwise", "milter", "classifier"):
        logging.getLogger(package).setLevel(settings.log_level.upper())


def log_message(screened: Screened) -> None:
    verdict = screened.outcome.verdict
    result = f"{verdict.verdict} probability={verdict.probability:.6f}" if verdict else "unscored"
    line = (
        f"door={screened.door} id={_word(screened.id)} user={_word(screened.user)}"
        f" verdict={result} action={screened.outcome.action}"
        f" bytes={len(screened.raw)} ms={screened.seconds * 1000:.2f}"
    )
    if verdict:
        log.info(line)
    else:
        log.error("%s cause=%s", line, printable(repr(screened.error))[:500])


def _word(text: str) -> str:
    """A sender's text as one field, so that it cannot pass for another."""
    return printable(text[:200]).replace(" ", r"\x20").replace("=", r"\x3d") or "-"
