"""What a worker and the keeper have in common."""

import logging
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace

from classifier.errors import HamwiseError
from milter.screening import Screened, Screener
from milter.service import logs, models
from milter.service.board import Board, Row
from milter.service.listeners import Listeners
from milter.settings import DOORS, Settings
from milter.watcher import homes

log = logging.getLogger(__name__)

STOP_SIGNALS = frozenset({signal.SIGTERM, signal.SIGINT})
BEAT_SECONDS = 0.5
# Sockets, shared memory and open stores were made from these.
FIXED_AT_START = (*DOORS, "socket_mode", "workers", "state", "store", "dry_run")


@dataclass
class Shared:
    """What the supervisor makes once, and each child inherits."""

    load_settings: Callable[[], Settings]
    screener: Screener
    listeners: Listeners
    board: Board
    lifeline: int  # a pipe that ends when the supervisor does
    settings: Settings  # as given; the screener's name the copies of the models
    model_stamp: list[str]  # taken before the model was loaded
    model_fault: str = ""

    def reload(self) -> list[str]:
        """Take new settings and model, or raise and keep the old. Names what needs a restart."""
        old, new = self.settings, self.load_settings()
        fixed = {key: getattr(old, key) for key in FIXED_AT_START}
        settings = replace(new, **fixed)
        if self.listeners.keys() & {"smtp", "lmtp"}:
            from milter.proxy.server import target_for

            target_for(settings).close()
        homes.check(settings)
        self._take(settings)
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
        if models.stamp(self.settings) == self.model_stamp and not self.model_fault:
            return False
        try:
            self._take(self.settings)
        except HamwiseError as error:
            self.model_fault = str(error)
        return not self.model_fault

    def _take(self, settings: Settings) -> None:
        stamp = models.stamp(settings)
        with models.copied(settings) as copied:
            self.screener.reload(copied)
        self.settings, self.model_stamp, self.model_fault = settings, stamp, ""

    def observe(self, row: Row) -> None:
        """Log and count each message that this process screens."""

        def count(screened: Screened) -> None:
            verdict = screened.outcome.verdict
            row.count(screened.door, verdict.verdict if verdict else "unscored", screened.seconds)

        self.screener.observers += [count, logs.log_message]
