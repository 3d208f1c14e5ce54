"""The process that serves the web page, so that no visitor can hold up the mail."""

import logging
import select
import signal

from milter.service import libc
from milter.service.child import STOP_SIGNALS, Shared
from milter.service.counters import Row

log = logging.getLogger(__name__)


def run(shared: Shared, row: Row) -> None:
    """Serve until told to stop."""
    from milter.web import server  # after the fork, so that no other process holds its memory

    libc.drop_capabilities()  # the keeper moves mail for us
    shared.errands.use()

    def tick() -> bool:
        received = signal.sigtimedwait({signal.SIGHUP, *STOP_SIGNALS}, 0)
        if received and received.si_signo == signal.SIGHUP and shared.follow_reload():
            log.info("web page reloaded")
        shared.follow_model()
        libc.release_freed_memory()
        row.beat()
        orphaned = select.select([shared.lifeline], [], [], 0)[0]
        return not (orphaned or (received and received.si_signo in STOP_SIGNALS))

    server.run(shared.listeners["web"], shared.screener, tick)
