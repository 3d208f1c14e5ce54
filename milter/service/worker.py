"""A worker: one event loop that serves every door, on listeners that all workers share."""

import asyncio
import logging
import signal
from collections.abc import Awaitable, Callable, Iterable
from contextlib import ExitStack, closing, suppress
from importlib import import_module

import uvloop

from milter.door import Door
from milter.service import libc
from milter.service.board import Row
from milter.service.child import BEAT_SECONDS, STOP_SIGNALS, Shared

log = logging.getLogger(__name__)

_MODULES = {
    "smtp": "milter.proxy.server",
    "lmtp": "milter.proxy.server",
    "milter": "milter.milter_door.server",
    "spamd": "milter.spamd.server",
    "metrics": "milter.service.monitoring",
}


def openers(doors: Iterable[str]) -> dict[str, Callable[..., Awaitable[Door]]]:
    """Imports the code of these doors alone. Called before the fork, workers share its memory."""
    return {door: getattr(import_module(_MODULES[door]), f"open_{door}") for door in doors}


def run(shared: Shared, row: Row) -> None:
    """Serve until told to stop. Raises HamwiseError if a door cannot be opened."""
    libc.drop_capabilities()  # any that the service was granted are for the watcher
    shared.observe(row)
    # Not uvloop.run, which would wait for the threads of mail that has outlasted the timeout.
    uvloop.new_event_loop().run_until_complete(_serve(shared, row))


async def _serve(shared: Shared, row: Row) -> None:
    screener, loop, stop = shared.screener, asyncio.get_running_loop(), asyncio.Event()
    with ExitStack() as stack:
        teacher = None
        if "spamd" in shared.listeners:
            from milter.teaching import Teacher

            # Made here, after the fork: a store's handles belong to one process.
            teacher = stack.enter_context(closing(Teacher(screener.settings, screener.scorer)))
        extras = {"spamd": (teacher,), "metrics": (shared.board,)}
        doors = [
            await open_door(listener, screener, *extras.get(door, ()))
            for door, open_door in openers(shared.listeners).items()
            for listener in shared.listeners[door]
        ]

        def update_teacher() -> None:
            if teacher:
                teacher.reload(screener.settings, screener.scorer)

        def reload() -> None:
            if shared.follow_reload():
                update_teacher()
                log.info("worker reloaded")

        loop.add_signal_handler(signal.SIGHUP, reload)
        for number in STOP_SIGNALS:
            loop.add_signal_handler(number, stop.set)
        loop.add_reader(shared.lifeline, stop.set)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])

        while not stop.is_set():
            if shared.follow_model():
                update_teacher()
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
