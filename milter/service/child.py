"""What a worker and the keeper have in common."""

import logging
import signal
from collections.abc import Callable
from dataclasses import dataclass, replace

from classifier.errors import HamwiseError
from milter.filtering.guard import Guard
from milter.filtering.history.recorder import Recorder
from milter.filtering.screening import Screened, Screener
from milter.mailboxes.maildir import homes
from milter.mailboxes.moving import Errands
from milter.service import logs, model_copies
from milter.service.counters import Counters, Row
from milter.service.listeners import Listeners
from milter.settings import Settings
from milter.settings.schema import LISTENERS
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)

STOP_SIGNALS = frozenset({signal.SIGTERM, signal.SIGINT})
BEAT_SECONDS = 0.5
# Sockets, shared memory and open stores were made from these.
FIXED_AT_START = (*LISTENERS, "socket_mode", "workers", "state", "store", "dry_run")


@dataclass
class Shared:
    """What the supervisor makes once, and each child inherits."""

    load_settings: Callable[[], Settings]
    screener: Screener
    listeners: Listeners
    counters: Counters
    recorder: Recorder
    guard: Guard
    errands: Errands
    lifeline: int  # a pipe that ends when the supervisor does
    model_stamp: list[str]  # taken before the model was loaded
    model_fault: str = ""

    @property
    def settings(self) -> Settings:
        return self.screener.settings

    def reload(self) -> list[str]:
        """Take new settings and model, or raise and keep the old. Names what needs a restart."""
        old, new = self.settings, self.load_settings()
        fixed = {key: getattr(old, key) for key in FIXED_AT_START}
        settings = replace(new, **fixed)
        if self.listeners.keys() & {"smtp", "lmtp"}:
            from milter.servers.proxy.server import target_for  # only a proxy pays for it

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
        if model_copies.stamp(self.settings) == self.model_stamp and not self.model_fault:
            return False
        try:
            self._take(self.settings)
        except HamwiseError as error:
            self.model_fault = str(error)
        return not self.model_fault

    def _take(self, settings: Settings) -> None:
        stamp = model_copies.stamp(settings)
        with model_copies.loader(settings) as load:
            self.screener.reload(settings, load)
        self.model_stamp, self.model_fault = stamp, ""

    def teacher(self) -> Teacher:
        """Call it after the fork: a store's handles belong to one process."""
        teacher = Teacher(self.settings, self.screener.scorer)
        teacher.proof_of = self.screener.proof_of
        return teacher

    def observe(self, row: Row) -> None:
        """Log, count, record and guard each message that this process screens."""

        def count(screened: Screened) -> None:
            verdict = screened.outcome.verdict
            row.count(screened.door, verdict.verdict if verdict else "unscored", screened.seconds)

        self.screener.observers += [count, logs.log_message]
        self.recorder.observe(row.number)
        self.guard.enter(row.number)
