"""The first process: it opens the sockets, loads the model, forks the others and tends them.

It has no threads and no store handles, so that forking stays safe. A fault at start raises
HamwiseError; after that, a child that dies or hangs is replaced.
"""

import gc
import logging
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from classifier.errors import HamwiseError, SettingsError
from classifier.private import make_folder
from classifier.text import printable
from milter.filtering.guard import Guard
from milter.filtering.history.recorder import Recorder
from milter.filtering.screening import Screener
from milter.mailboxes.moving import Errands
from milter.running import Daemon, announce
from milter.service import keeper, libc, logs, model_copies, notices, page, worker
from milter.service.child import STOP_SIGNALS, Shared
from milter.service.counters import Counters, Row
from milter.service.listeners import describe, listening
from milter.settings import Settings

log = logging.getLogger(__name__)

SIGNALS = frozenset({signal.SIGHUP, signal.SIGCHLD, *STOP_SIGNALS})
HUNG_SECONDS = 60.0
_RESTART_SECONDS = 1.0  # between two starts of one child, so that a crash loop cannot spin
_EXIT_SECONDS = 5.0  # for closing stores, beyond shutdown_timeout
_CRASHES = (-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT, -signal.SIGILL, -signal.SIGFPE)
_MAINS = {"keeper": keeper.run, "worker": worker.run, "web page": page.run}


@dataclass
class _Child:
    name: str
    main: Callable[[Shared, Row], None]
    row: Row
    pid: int = 0  # 0 while there is none
    started: float = 0.0
    exit_code: int = 0
    hung: bool = False


def serve(load_settings: Callable[[], Settings]) -> int:
    """Run until stopped. SIGNALS must be blocked already, in every thread."""
    settings = load_settings()
    logs.start(settings)
    libc.keep_freed_memory()
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # a sandbox may refuse
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with listening(settings) as listeners:
        if not listeners.keys() - {"metrics"} and not (settings.maildir or settings.imap):
            raise SettingsError(
                "nothing to serve", "set smtp, lmtp, milter, spamd, maildir or imap"
            )
        stamp = model_copies.stamp(settings)
        _check_state(settings.state)
        with model_copies.loader(settings) as load:
            screener = Screener(settings, load)
        doors = listeners.keys() - {"web"}
        for door in doors:
            worker.opener(door)
        roles = ["keeper", *["worker"] * settings.workers * bool(doors)]
        counters = Counters(roles + ["web page"] * ("web" in listeners))
        lifeline, held_end = os.pipe()
        processes = len(counters.rows)
        shares = counters, Recorder(screener, processes), Guard(settings.state, processes)
        shared = Shared(load_settings, screener, listeners, *shares, Errands(), lifeline, stamp)
        return _Supervisor(shared, held_end).run()


def _check_state(state: str) -> None:
    remedy = "choose a folder that this account may write to"
    try:
        make_folder(Path(state))
    except OSError as error:
        raise SettingsError(f"state: cannot make {state}: {error.strerror}", remedy) from error
    if not (Path(state).is_dir() and os.access(state, os.R_OK | os.W_OK | os.X_OK)):
        raise SettingsError(f"state: cannot write in {state}", remedy)


class _Supervisor:
    def __init__(self, shared: Shared, held_end: int) -> None:
        self._shared = shared
        self._held_end = held_end
        self._children = [_Child(row.role, _MAINS[row.role], row) for row in shared.counters.rows]
        self._keeper, *self._workers = self._children
        self._lock: int | None = None
        self._tick = min(notices.watchdog_interval() or 1.0, 0.5)

    def run(self) -> int:
        try:
            # One at a time, so that a fault which they all share is reported once.
            for child in self._children:
                self._start(child)
                while not child.row["beat"]:
                    if signal.sigtimedwait(STOP_SIGNALS, 0.005):
                        return os.EX_OK
                    if self._reap():
                        return child.exit_code if child.exit_code > 0 else os.EX_SOFTWARE
            log.info("ready: %s", self._announce())
            self._tend()
            return os.EX_OK
        finally:
            self._stop()

    def _announce(self) -> str:
        settings = self._shared.settings
        doors = {door: list(map(describe, each)) for door, each in self._shared.listeners.items()}
        accounts = [str(account.server) for account in settings.imap]
        chosen = settings.relay, list(settings.maildir), settings.model, settings.move_spam
        note = Daemon(os.getpid(), doors, *chosen, settings.dry_run, accounts)
        earlier, self._lock = self._lock, announce(settings.state, note)
        if earlier is not None:
            os.close(earlier)
        notices.notify("READY=1", f"STATUS={printable(str(note))}")
        return printable(str(note))

    def _tend(self) -> None:
        while True:
            self._pulse()
            received = signal.sigtimedwait(SIGNALS, self._tick)
            if received and received.si_signo in STOP_SIGNALS:
                return
            if received and received.si_signo == signal.SIGHUP:
                self._reload()
            self._follow_model()
            libc.release_freed_memory()  # copying a model takes its size
            for child in self._reap():
                log.error("%s ended with status %d; replacing it", child.name, child.exit_code)
                child.row["restarts"] += 1
                surely = child.hung or child.exit_code in _CRASHES
                if blamed := self._shared.guard.blame(child.row.number, surely=surely):
                    log.error("%d messages that it was reading will pass unscored", blamed)
            for child in self._children:
                age = time.monotonic() - child.started
                silent = min(age, child.row.silence()) > HUNG_SECONDS
                child.hung = silent or self._shared.guard.is_stalled(child.row.number)
                if child.pid and child.hung:
                    log.error("%s %d has hung; killing it", child.name, child.pid)
                    os.kill(child.pid, signal.SIGKILL)
                elif not child.pid and age > _RESTART_SECONDS:
                    try:
                        self._start(child)
                    except OSError as error:
                        log.error("cannot start a %s: %s", child.name, error.strerror)

    def _follow_model(self) -> None:
        """Each child does the same for itself; this copy is for those yet to be forked."""
        known = self._shared.model_fault
        if self._shared.follow_model():
            log.info("the model file has changed; using the new one")
        elif self._shared.model_fault != known:
            log.error("kept the old model: %s", printable(self._shared.model_fault))

    def _pulse(self) -> None:
        if notices.watchdog_interval():
            notices.notify("WATCHDOG=1")

    def _reload(self) -> None:
        notices.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            unchanged = self._shared.reload()
        except HamwiseError as error:
            log.error("kept the old settings and model: %s", printable(str(error)))
        else:
            if unchanged:
                log.warning("a change to %s needs a restart", ", ".join(unchanged))
            _send(self._children, signal.SIGHUP)
            log.info("reloaded the settings and the model")
        self._announce()

    def _stop(self) -> None:
        notices.notify("STOPPING=1")
        # A listener stays open, and takes clients that nobody will answer, while anyone holds it.
        _close_listeners(self._shared, set(self._shared.listeners))
        deadline = time.monotonic() + self._shared.settings.shutdown_timeout
        # The keeper goes last: it saves the counts of the mail that the workers finish.
        for group in (self._workers, [self._keeper]):
            _send(group, signal.SIGTERM)
            deadline += _EXIT_SECONDS
            while any(child.pid for child in group):
                if time.monotonic() > deadline:
                    _send(group, signal.SIGKILL)
                signal.sigtimedwait({signal.SIGCHLD}, self._tick)
                self._pulse()
                self._reap()

    def _reap(self) -> list[_Child]:
        ended = []
        for child in self._children:
            pid, status = os.waitpid(child.pid, os.WNOHANG) if child.pid else (0, 0)
            if pid:
                child.pid, child.exit_code = 0, os.waitstatus_to_exitcode(status)
                child.row["beat"] = 0
                ended.append(child)
        return ended

    def _start(self, child: _Child) -> None:
        child.started = time.monotonic()
        # A collection in the child would write to, and so copy, every page that it inherited.
        gc.freeze()
        child.pid = os.fork()
        if not child.pid:
            self._become(child)
        log.info("started %s %d", child.name, child.pid)

    def _become(self, child: _Child) -> NoReturn:
        code = os.EX_SOFTWARE
        try:
            os.close(self._held_end)
            if self._lock is not None:
                os.close(self._lock)
            doors = set(self._shared.listeners)
            own = {"keeper": set(), "worker": doors - {"web"}, "web page": {"web"}}[child.name]
            _close_listeners(self._shared, doors - own)
            child.main(self._shared, child.row)
            code = os.EX_OK
        except HamwiseError as error:
            code = error.exit_code
            # One write, so that a line from another process cannot land inside it.
            sys.stderr.write(f"hamwise: {printable(str(error))}\n")
        except BaseException:
            log.exception("the %s failed", child.name)
        finally:
            os._exit(code)  # the supervisor's clean-up, such as unlinking sockets, is not ours


def _send(children: list[_Child], number: signal.Signals) -> None:
    for child in children:
        if child.pid:
            with suppress(ProcessLookupError):
                os.kill(child.pid, number)


def _close_listeners(shared: Shared, doors: set[str]) -> None:
    for door in doors:
        for listener in shared.listeners[door]:
            listener.close()
