"""The limit on guessing passwords.

It is kept in memory alone, because people type their password into the name's field by mistake.
"""

import threading
import time
from collections import deque
from contextlib import suppress
from typing import NamedTuple

WINDOW_SECONDS = 15 * 60
# The first limit stops a guesser without locking the owner out; the others stop one who changes
# address, or name.
_PER_NAME_AND_CLIENT, _PER_NAME, _PER_CLIENT = 5, 20, 20
_MOST_REMEMBERED = 10_000  # past this, nobody may try: forgetting would let a flood wipe the count


class Attempt(NamedTuple):
    time: float
    name: str
    client: str


class Attempts:
    def __init__(self) -> None:
        self._failed: deque[Attempt] = deque()
        self._lock = threading.Lock()

    def begin(self, name: str, client: str) -> Attempt | None:
        """None if there were too many. It counts as failed from now, so that guesses made at the
        same time count too.
        """
        with self._lock:
            attempt, failed = Attempt(time.monotonic(), name, client), self._failed
            while failed and failed[0].time <= attempt.time - WINDOW_SECONDS:
                failed.popleft()
            clients = [one.client for one in failed if one.name == name]
            if (
                clients.count(client) >= _PER_NAME_AND_CLIENT
                or len(clients) >= _PER_NAME
                or sum(one.client == client for one in failed) >= _PER_CLIENT
                or len(failed) >= _MOST_REMEMBERED
            ):
                return None
            failed.append(attempt)
            return attempt

    def withdraw(self, attempt: Attempt) -> None:
        """The password was right, or never reached the server."""
        with self._lock, suppress(ValueError):
            self._failed.remove(attempt)
