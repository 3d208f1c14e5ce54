"""Many milter connections from one process, at little cost to a machine with few cores.

Each message is encoded beforehand and sent in one write.
"""

import asyncio
import random
import time
from collections.abc import Sequence

import uvloop

from tests.support import clients

Address = tuple[str, int]

# Seconds, not measured, over which the connections open. A mail server opens them as its load
# grows, and a new one goes to whichever worker is free; a burst may all go to one.
_RAMP = 0.5
_LAST_FRAMES = (clients.frame(b"c"), clients.frame(b"a"))


def encoded(raw: bytes) -> bytes:
    return b"".join(clients.frame(*event) for event in clients.milter_events(raw))


def latencies(
    address: Address, mail: Sequence[bytes], connections: int, seconds: float, pause: float = 0
) -> list[float]:
    """Seconds from sending each message to its verdict. `pause` is the mean rest after each."""

    async def run() -> list[float]:
        loop = asyncio.get_running_loop()
        start, choices, times = time.perf_counter() + _RAMP, random.Random(1), []

        async def send(number: int) -> None:
            await asyncio.sleep(_RAMP * number / connections)
            transport, mta = await loop.create_connection(_Mta, *address)
            await mta.reply
            while time.perf_counter() < start + seconds:
                if pause:
                    await asyncio.sleep(choices.uniform(0, 2 * pause))
                mta.reply, sent = loop.create_future(), time.perf_counter()
                transport.write(choices.choice(mail))
                await mta.reply
                if start <= sent < start + seconds:
                    times.append(time.perf_counter() - sent)
            transport.close()

        await asyncio.gather(*map(send, range(connections)))
        return times

    return uvloop.run(run())


class _Mta(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.reply = asyncio.get_running_loop().create_future()
        self._received = b""
        transport.write(clients.Milter.OFFER)

    def data_received(self, data: bytes) -> None:
        self._received += data
        if self._received[4:5] == b"O" or self._received.endswith(_LAST_FRAMES):
            self._received = b""
            self.reply.set_result(None)

    def connection_lost(self, error: Exception | None) -> None:
        if not self.reply.done():
            self.reply.set_exception(ConnectionError("the milter hung up"))
