"""The keeper: the one process that watches mailboxes, keeps up with lessons and saves counts.

Its chores run on threads, so that a long refit does not look like a hang. A chore that fails
is logged once and tried again. If the watcher dies the keeper ends, so that it is replaced.
"""

import logging
import select
import signal
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

from classifier.errors import HamwiseError, UnavailableError
from milter.filtering import activity
from milter.filtering.history import writing
from milter.service import libc
from milter.service.child import BEAT_SECONDS, STOP_SIGNALS, Shared
from milter.service.counters import Row
from milter.teaching.teacher import Teacher

if TYPE_CHECKING:
    from milter.mailboxes.imap.following import Accounts
    from milter.mailboxes.maildir.watcher import Watcher

log = logging.getLogger(__name__)

_KEEP_UP_SECONDS = 0.2
_HISTORY_SECONDS = 0.4
_REVIEW_SECONDS = 2.0
_LAST_SECONDS = 2.0


def run(shared: Shared, row: Row) -> None:
    """Work until told to stop. Raises HamwiseError if the store or a Maildir cannot be opened."""
    shared.observe(row)
    with closing(shared.teacher()) as teacher:
        _Keeper(shared, row, teacher).run()


class _Keeper:
    def __init__(self, shared: Shared, row: Row, teacher: Teacher) -> None:
        self._shared = shared
        self._row = row
        self._teacher = teacher
        self._watcher: Watcher | None = None
        self._accounts: Accounts | None = None
        self._stopping = threading.Event()
        self._saving = threading.Lock()
        self._saved = shared.counters.results()  # a keeper that died has saved what came before

    def run(self) -> None:
        self._watch()
        chores = [
            self._repeat("keeping up with lessons", self._keep_up, _KEEP_UP_SECONDS),
            self._repeat("writing the history", self._shared.recorder.drain, _HISTORY_SECONDS),
            self._repeat("trimming the history", self._trim_history, _REVIEW_SECONDS),
            self._repeat("counting", self._review, _REVIEW_SECONDS),
        ]
        if "web" in self._shared.listeners:
            answer = partial(self._shared.errands.answer, self._shared.screener)
            self._repeat("moving mail for the web page", answer, 0)
        while not select.select([self._shared.lifeline], [], [], 0)[0]:
            if self._shared.follow_model():
                self._update_teacher()
            self._row["model_unreadable"] = bool(self._shared.model_fault)
            self._row["watcher_dead"] = self._watcher is not None and not self._watcher.healthy()
            if self._row["watcher_dead"]:
                self._save_counts()
                raise UnavailableError("the Maildir watcher has stopped")
            if self._accounts:
                self._row["imap_refused"] = self._accounts.refused()
                self._row["imap_failing"] = self._accounts.failing()
            libc.release_freed_memory()
            self._row.beat()
            received = signal.sigtimedwait({signal.SIGHUP, *STOP_SIGNALS}, BEAT_SECONDS)
            if received and received.si_signo in STOP_SIGNALS:
                break
            if received:
                self._reload()
        self._stopping.set()
        if self._watcher:
            self._watcher.stop()
        if self._accounts:
            self._accounts.stop()
        for chore in chores:
            chore.join(_LAST_SECONDS)  # a refit that is cut short is done again at the next start
        self._save_counts()
        with suppress(HamwiseError):
            self._shared.recorder.drain()

    def _watch(self) -> None:
        if self._shared.settings.imap and not self._accounts:
            from milter.mailboxes.imap.following import Accounts  # slow to import

            self._accounts = Accounts(self._shared.screener, self._teacher)
        if self._accounts:
            self._accounts.reload()
        if self._watcher:
            self._watcher.reload()
        elif self._shared.screener.settings.maildir:
            from milter.mailboxes.maildir.watcher import Watcher

            watcher = Watcher(self._shared.screener, self._teacher)
            watcher.start()
            self._watcher = watcher

    def _reload(self) -> None:
        if self._shared.follow_reload():
            self._update_teacher()
            try:
                self._watch()
            except HamwiseError as error:
                log.error("cannot watch the new Maildirs: %s", error)
            log.info("keeper reloaded")

    def _update_teacher(self) -> None:
        self._teacher.reload(self._shared.screener.settings, self._shared.screener.scorer)

    def _keep_up(self) -> None:
        try:
            self._teacher.keep_up()
        except Exception:
            self._row["store_failing"] = True
            raise
        self._row["store_failing"] = False

    def _trim_history(self) -> None:
        while writing.trim(self._shared.settings) and not self._stopping.wait(0.05):
            pass

    def _save_counts(self) -> None:
        with self._saving:
            results = self._shared.counters.results()
            if activity.add(self._shared.screener.settings.state, results - self._saved):
                self._saved = results

    def _review(self) -> None:
        self._save_counts()
        row, store = self._row, self._teacher.store
        lessons = store.counts().values()
        row["lessons", "ham"] = sum(count.ham for count in lessons)
        row["lessons", "spam"] = sum(count.spam for count in lessons)
        row["store_bytes"], row["lessons_waiting"] = store.size(), store.waiting()
        row["redis_away"] = bool(self._teacher.sync_problem)
        counts = activity.recent(self._shared.screener.settings.state)
        for label in ("ham", "spam"):
            row["corrections", label] = counts[f"corrected to {label}"]

    def _repeat(self, name: str, chore: Callable[[], None], seconds: float) -> threading.Thread:
        def repeat() -> None:
            failure = ""
            while True:
                try:
                    chore()
                    if failure:
                        log.info("%s works again", name)
                    failure = ""
                except Exception as error:
                    if failure != repr(error):
                        expected = isinstance(error, HamwiseError | OSError)
                        log.error("%s failed: %s", name, error, exc_info=not expected)
                    failure = repr(error)
                if self._stopping.wait(seconds):
                    return

        thread = threading.Thread(target=repeat, name=name, daemon=True)
        thread.start()
        return thread
