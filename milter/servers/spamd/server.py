"""The spamd door's sockets: one request and one reply on each connection.

The client keeps its message throughout, so a refusal or a dropped connection loses nothing.
"""

import asyncio
import logging
import os
import socket
import time
from contextlib import nullcontext
from functools import partial

from milter.filtering.screening import Screener
from milter.servers.connections import Connection, Listening
from milter.servers.spamd import callers
from milter.servers.spamd.answers import answer
from milter.servers.spamd.request import Reader, Refusal, Request
from milter.teaching.teacher import Teacher

log = logging.getLogger(__name__)


async def open_spamd(listener: socket.socket, screener: Screener, teacher: Teacher) -> Listening:
    connect = partial(_Spamd, teacher=teacher, inflating=asyncio.Lock())
    return await Listening("spamd", screener).open(listener, connect)


class _Spamd(Connection):
    """The whole request must arrive within idle_timeout, so a trickle cannot hold a place."""

    denied_reply = Refusal(os.EX_NOPERM, "Not in allowed_networks").reply
    busy_reply = Refusal(os.EX_TEMPFAIL, "Too many connections").reply

    def __init__(self, door: Listening, teacher: Teacher, inflating: asyncio.Lock) -> None:
        super().__init__(door)
        self._teacher = teacher
        self._inflating = inflating
        self._reader: Reader | None = Reader(self.screener.settings.max_message_bytes)
        self._heard = False

    @property
    def in_flight(self) -> bool:
        return self._heard

    def data_received(self, data: bytes) -> None:
        self._heard = True
        if not self._reader:
            return
        try:
            if request := self._reader.feed(data):
                self._serve(request)
        except Refusal as refusal:
            # Closing on a client that is still sending would reset it before it read the cause.
            self._reader = None
            self.transport.write(_refused(refusal))
            self.transport.write_eof()

    def eof_received(self) -> bool:
        if self._reader and self._heard:
            try:
                self._serve(self._reader.end())
            except Refusal as refusal:
                self.replied(_refused(refusal))
        return self.working  # spamc half-closes, and then waits for the reply

    def replied(self, reply: bytes) -> None:
        self.deadline = time.monotonic() + self.screener.settings.idle_timeout
        self.hang_up(reply)

    def _serve(self, request: Request) -> None:
        self._reader = None
        uid = callers.account_of(self.transport.get_extra_info("socket"))
        self.work(partial(self._answer, request, uid))

    async def _answer(self, request: Request, uid: int | None) -> bytes:
        caller = callers.identify(uid, request.headers.get("user", ""), self.screener)
        try:
            # A few kilobytes can inflate to the size limit, so such requests take turns.
            async with self._inflating if "compress" in request.headers else nullcontext():
                return await answer(request, caller, self.screener, self._teacher)
        except Refusal as refusal:
            return _refused(refusal)


def _refused(refusal: Refusal) -> bytes:
    cause = f" ({refusal.__cause__})" if refusal.__cause__ else ""
    log.warning("spamd: refused a request: %s%s", refusal, cause)
    return refusal.reply
