"""Bringing the daemon's verdicts into the history, through a ring for each process."""

import logging
import threading

from classifier.errors import StoreError
from milter.filtering.history import notes, writing
from milter.filtering.history.entry import MAILBOX_DOORS
from milter.filtering.history.recording import write
from milter.filtering.history.ring import Ring
from milter.filtering.screening import Screened, Screener

log = logging.getLogger(__name__)

_AT_ONCE = 500  # notes of one ring


class Recorder:
    """Made before the fork, with a ring for each process. The first is the one that drains."""

    def __init__(self, screener: Screener, processes: int) -> None:
        self._screener = screener
        self._rings = [Ring() for _ in range(processes)]
        self._draining = threading.Lock()
        self._is_full = False

    def observe(self, process: int) -> None:
        """Note each message that this process screens or files."""
        screener, ring = self._screener, self._rings[process]

        def put(note: bytes) -> None:
            was_full, self._is_full = self._is_full, not ring.put(note)
            if self._is_full and not was_full:
                log.warning("the history cannot keep up, so some verdicts are left out of it")

        def judged(screened: Screened) -> None:
            # A dry run has done nothing to the message, and the real one will see it again.
            is_trial = screener.settings.dry_run and screened.door in MAILBOX_DOORS
            if screener.settings.history_days and not is_trial:
                put(notes.of_verdict(screened))

        screener.observers.append(judged)
        screener.filing_observers.append(lambda *filing: put(notes.of_filing(*filing)))

    def drain(self) -> None:
        """Write what waits. Raises StoreError, and then it waits on."""
        with self._draining:
            while self._drain_some():
                writing.trim(self._screener.settings)

    def _drain_some(self) -> bool:
        # What the watcher says of a message must follow what an earlier door said.
        own, *others = (ring.waiting(_AT_ONCE) for ring in self._rings)
        is_behind = any(len(some) == _AT_ONCE for some in others)
        taken = [*others, [] if is_behind else own]
        try:
            if any(taken) and self._screener.settings.history_days:
                write(self._screener, [note for some in taken for note in some], 30)
        except StoreError:
            raise
        except Exception:
            log.exception("left some verdicts out of the history")  # or they would block all others
        for ring, some in zip([*self._rings[1:], self._rings[0]], taken, strict=True):
            ring.drop(some)
        return is_behind or len(own) == _AT_ONCE
