"""What the server needs of the place where mail goes next."""

from collections.abc import Callable
from typing import Protocol

from milter.servers.proxy.data import Spliced
from milter.servers.proxy.envelope import Command
from milter.servers.proxy.replies import Reply


class Transaction(Protocol):
    """One message on its way. Any step may raise HopError."""

    async def mail(self, command: Command) -> Reply: ...

    async def rcpt(self, command: Command) -> Reply: ...

    async def data(self, message: Spliced, answer: Callable[[Reply], None]) -> None:
        """Answer for each accepted recipient, in order. 2xx means that the message is safe."""

    def close(self) -> None:
        """End it. Unless `data` was called, nothing is delivered."""


class Target(Protocol):
    extensions: dict[str, str]  # as last seen
    answers_differ: bool  # whether one message can be taken for some recipients and not others

    async def look(self) -> None:
        """Bring `extensions` up to date, if that can be done."""

    def begin(self, forwarded: dict[str, str]) -> Transaction: ...

    def close(self) -> None: ...


def size_limit(target: Target) -> int:
    """The largest message that the target says it takes, or 0."""
    size = target.extensions.get("SIZE", "").strip()
    return int(size[:20]) if size.isdecimal() else 0
