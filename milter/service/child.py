"""What a worker and the keeper have in common."""

import logging
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from classifier.errors import HamwiseError, SettingsError
from classifier.model import SHIPPED
from milter.screening import Screened, Screener
from milter.service import logs
from milter.service.board import Board, Row
from milter.service.listeners import Listeners
from milter.settings import DOORS, Settings

log = logging.getLogger(__name__)

STOP_SIGNALS = frozenset({signal.SIGTERM, signal.SIGINT})
BEAT_SECONDS = 0.5
# Sockets, shared memory and open stores were made from these.
FIXED_AT_START = (*DOORS, "socket_mode", "workers", "state", "store", "dry_run")

Stamp = list[tuple[int, int, int]]


@dataclass
class Shared:
    """What the supervisor makes once, and each child inherits."""

    load_settings: Callable[[], Settings]
    screener: Screener
    listeners: Listeners
    board: Board
    lifeline: int  # a pipe that ends when the supervisor does
    model_stamp: Stamp  # taken before the model was loaded
    model_fault: str = ""

    def reload(self) -> list[str]:
        """Take new settings and model, or raise and keep the old. Names what needs a restart."""
        old, new = self.screener.settings, self.load_settings()
        fixed = {key: getattr(old, key) for key in FIXED_AT_START}
        settings = replace(new, **fixed)
        if self.listeners.keys() & {"smtp", "lmtp"} and not settings.relay:
            raise SettingsError("relay is not set, but the open doors need it")
        stamp = model_stamp(settings)
        self.screener.reload(settings)
        self.model_stamp, self.model_fault = stamp, ""
        logs.set_level(settings)
        return [key for key, value in fixed.items() if getattr(new, key) != value]

    def follow_reload(self) -> bool:
        """Reload in a child. It fails only if a file changed since the supervisor read it."""
        try:
            self.reload()
        except HamwiseError as error:
            log.error("kept the old settings and model: %s", error)
            return False
        return True

    def follow_model(self) -> bool:
        """Take up a model file that has changed, so that training needs no signal.

        True if there is a new model. If the file is bad, the old model stays and `model_fault`
        says why.
        """
        stamp = model_stamp(self.screener.settings)
        if stamp == self.model_stamp:
            return False
        self.model_stamp = stamp
        try:
            self.screener.reload(self.screener.settings)
        except HamwiseError as error:
            self.model_fault = str(error)
            return False
        self.model_fault = ""
        return True

    def observe(self, row: Row) -> None:
        """Log and count each message that this process screens."""

        def count(screened: Screened) -> None:
            verdict = screened.outcome.verdict
            row.count(screened.door, verdict.verdict if verdict else "unscored", screened.seconds)

        self.screener.observers += [count, logs.log_message]


def model_stamp(settings: Settings) -> Stamp:
    """Changes when a model file is replaced, rewritten, removed or given another mode."""
    stamp: Stamp = []
    for path in (settings.model or SHIPPED, settings.topic_model):
        with suppress(OSError):
            status = os.stat(path)
            stamp.append((status.st_ino, status.st_size, status.st_ctime_ns))
    return stamp
