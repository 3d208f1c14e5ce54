"""`GET /metrics` for Prometheus and `GET /health`, both answered from the shared counters.

Any worker gives the same answer, summed over all processes. Neither page holds anything of a
message or a user.
"""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.utils import floatToGoString

from milter.filtering.screening import Screener
from milter.servers.access import allowed
from milter.servers.door import Door
from milter.service.counters import BUCKETS, DOORS, Counters

_REQUEST_SECONDS = 10
_SILENT_SECONDS = 15
_FAULTS = {
    "model_unreadable": "the model file cannot be read; the copy in memory is still in use",
    "watcher_dead": "the Maildir watcher has stopped",
    "imap_refused": "an IMAP server has refused a login; `hamwise doctor` says which",
    "imap_failing": "an IMAP account has been out of reach for minutes; the log says why",
    "store_failing": "lessons cannot be read or applied; the log says why",
}


def faults(counters: Counters) -> list[str]:
    """Why the daemon is not healthy. Redis being away is no fault: mail is still filtered."""
    found = [text for key, text in _FAULTS.items() if counters.total(key)]
    for row in counters.rows:
        if not row["beat"] or row.silence() > _SILENT_SECONDS:
            found.append(f"{'a' if row.role == 'worker' else 'the'} {row.role} is not running")
    return found


async def open_metrics(listener: socket.socket, screener: Screener, counters: Counters) -> Door:
    monitor = _Monitor(screener, counters)
    monitor.server = await asyncio.start_server(monitor.answer, sock=listener, limit=16 * 1024)
    return monitor


class _Monitor:
    server: asyncio.Server

    def __init__(self, screener: Screener, counters: Counters) -> None:
        self._screener = screener
        self._counters = counters

    async def close(self) -> None:
        self.server.close()

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            if not allowed(writer.get_extra_info("peername"), self._screener.settings):
                return
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), _REQUEST_SECONDS)
            method, _, rest = request.partition(b" ")
            status, body = self._page(rest.split(b" ")[0].split(b"?")[0])
            head = (
                f"HTTP/1.0 {status}\r\nContent-Type: {CONTENT_TYPE_PLAIN_0_0_4}\r\n"
                f"Content-Length: {len(body)}\r\n\r\n"
            )
            writer.write(head.encode() + (b"" if method == b"HEAD" else body))

    def _page(self, path: bytes) -> tuple[str, bytes]:
        if path == b"/metrics":
            return "200 OK", generate_latest(self)
        if path != b"/health":
            return "404 Not Found", b"try /metrics or /health\n"
        if found := faults(self._counters):
            return "503 Service Unavailable", "".join(f"{fault}\n" for fault in found).encode()
        return "200 OK", b"ok\n"

    def collect(self) -> Iterator[Metric]:
        """The interface of a Prometheus collector."""
        yield from _traffic(self._counters)
        total = self._counters.total
        corrections = CounterMetricFamily(
            "hamwise_corrections", "Verdicts that users overruled, by their label", labels=["label"]
        )
        lessons = GaugeMetricFamily("hamwise_lessons", "Lessons in the store", labels=["label"])
        for label in ("ham", "spam"):
            corrections.add_metric([label], total(("corrections", label)))
            lessons.add_metric([label], total(("lessons", label)))
        yield from (corrections, lessons)
        yield CounterMetricFamily("hamwise_restarts", "Processes replaced", total("restarts"))
        cap = self._screener.settings.max_store_mb * 2**20
        for name, meaning, value in (
            ("lessons_waiting", "Lessons on disk that Redis lacks", total("lessons_waiting")),
            ("redis_away", "1 while Redis cannot be reached", total("redis_away")),
            ("store_bytes", "Size of the lessons", total("store_bytes")),
            ("store_cap_bytes", "Size at which the oldest lessons are dropped", cap),
            ("healthy", "1 if /health answers ok", not faults(self._counters)),
        ):
            yield GaugeMetricFamily(f"hamwise_{name}", meaning, value)


def _traffic(counters: Counters) -> Iterator[Metric]:
    verdicts = CounterMetricFamily(
        "hamwise_verdicts", "Messages scored", labels=["door", "verdict"]
    )
    unscored = CounterMetricFamily(
        "hamwise_unscored", "Messages passed or deferred with no score", labels=["door"]
    )
    latency = HistogramMetricFamily(
        "hamwise_scoring_seconds", "Time to score a message", labels=["door"]
    )
    for door in DOORS:
        for verdict in ("ham", "unsure", "spam"):
            verdicts.add_metric([door, verdict], counters.total((door, verdict)))
        unscored.add_metric([door], counters.total((door, "unscored")))
        counts = accumulate(counters.total((door, bound)) for bound in BUCKETS)
        buckets = list(zip(map(floatToGoString, BUCKETS), counts, strict=True))
        latency.add_metric([door], buckets, counters.total((door, "seconds")))
    yield from (verdicts, unscored, latency)
