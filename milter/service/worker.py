"""A worker: one event loop that serves every door, on listeners that all workers share."""

import asyncio
import logging
import signal
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

import uvloop

from milter.servers.door import Door
from milter.service import libc
from milter.service.child import BEAT_SECONDS, STOP_SIGNALS, Shared
from milter.service.counters import Row
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)

Opener = Callable[[socket.socket, Shared, Teacher], Awaitable[Door]]


def opener(door: str) -> Opener:
    """Imports the code of this door alone. Called before the fork, workers share its memory."""
    if door == "milter":
        from milter.servers.milter.server import open_milter

        return lambda listener, shared, teacher: open_milter(listener, shared.screener, teacher)
    if door == "spamd":
        from milter.servers.spamd.server import open_spamd

        return lambda listener, shared, teacher: open_spamd(listener, shared.screener, teacher)
    if door == "metrics":
        from milter.service.monitoring import open_metrics

        return lambda listener, shared, _: open_metrics(listener, shared.screener, shared.counters)
    from milter.servers.proxy.server import open_lmtp, open_smtp

    if door == "lmtp":
        return lambda listener, shared, _: open_lmtp(listener, shared.screener)
    return lambda listener, shared, teacher: open_smtp(listener, shared.screener, teacher)


def run(shared: Shared, row: Row) -> None:
    """Serve until told to stop. Raises HamwiseError if a door cannot be opened."""
    libc.drop_capabilities()  # any that the service was granted are for the watcher
    shared.observe(row)
    # Not uvloop.run, which would wait for the threads of mail that has outlasted the timeout.
    uvloop.new_event_loop().run_until_complete(_serve(shared, row))


async def _serve(shared: Shared, row: Row) -> None:
    screener, loop, stop = shared.screener, asyncio.get_running_loop(), asyncio.Event()
    with closing(shared.teacher()) as teacher:
        doors = [
            await opener(door)(listener, shared, teacher)
            for door, listeners in shared.listeners.items()
            for listener in listeners
            if door != "web"
        ]

        def reload() -> None:
            if shared.follow_reload():
                teacher.reload(screener.settings, screener.scorer)
                log.info("worker reloaded")

        loop.add_signal_handler(signal.SIGHUP, reload)
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, stop.set)
        loop.add_reader(shared.lifeline, stop.set)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

        while not stop.is_set():
            if shared.follow_model():
                teacher.reload(screener.settings, screener.scorer)
            row["model_unreadable"] = bool(shared.model_fault)
            libc.release_freed_memory()
            row.beat()
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), BEAT_SECONDS)
        loop.remove_reader(shared.lifeline)
        await _close(doors, screener.settings.shutdown_timeout)


async def _close(doors: list[Door], seconds: float) -> None:
    try:
        await asyncio.wait_for(asyncio.gather(*(door.close() for door in doors)), seconds)
    except TimeoutError:
        log.warning("shutdown_timeout has passed; the mail still in flight will be sent again")
