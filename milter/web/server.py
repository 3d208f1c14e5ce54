"""The page's process: uvicorn on the sockets that the supervisor opened."""

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import uvicorn

from milter.filtering.screening import Screener
from milter.web.app import application
from milter.web.site import Site

_TURNS_PER_TICK = 5  # uvicorn's turn is a tenth of a second


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, tick: Callable[[], bool]) -> None:
        super().__init__(config)
        self._tick = tick

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are blocked, and `tick` looks for them

    async def on_tick(self, counter: int) -> bool:
        if counter % _TURNS_PER_TICK == 0 and not self._tick():
            return True
        return await super().on_tick(counter)


def run(listeners: list[socket.socket], screener: Screener, tick: Callable[[], bool]) -> None:
    """Serves until `tick`, which is called twice a second, returns False."""
    # Below this it has a line for every malformed request, with which anybody could fill the log.
    logging.getLogger("uvicorn").setLevel(logging.ERROR)
    with closing(Site(screener)) as site:
        config = uvicorn.Config(
            application(site),
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # URLs hold sign-in keys and what people search for
            proxy_headers=False,
            server_header=False,
            limit_concurrency=screener.settings.max_connections,
            timeout_graceful_shutdown=10,
        )
        _Server(config, tick).run(listeners)
