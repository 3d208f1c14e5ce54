"""Reading PDFs and QR codes, if the `attachments` extra is installed.

Their decoders are large C libraries, so they run in a child process under limits. Whatever goes
wrong there, the attachment has simply said nothing. The child leaves when it has no work.
"""

import os
import sys
from _thread import allocate_lock
from functools import cache
from typing import TYPE_CHECKING

from classifier.mail.mime import Part

if TYPE_CHECKING:
    from socket import socket
    from subprocess import Popen

MAX_PICTURES = 3  # of one message
MAX_BYTES = 4_000_000  # as encoded in the message
WAIT = 10.0  # seconds for one, on a busy machine: the child limits its own CPU time
_SMALLEST = 200  # bytes: a spacer, and no QR code
_MAX_ANSWER = 200_000  # bytes

_CHILD = os.path.join(os.path.dirname(__file__), "picture_reader.py")
_ENDINGS = frozenset(("pdf", "png", "jpg", "jpeg", "gif", "bmp", "webp"))
_TYPES = frozenset((b"application/pdf", *[b"image/" + ending.encode() for ending in _ENDINGS]))


def among(leaves: list[tuple[Part, int]]) -> list[Part]:
    """The parts that are worth reading: PDFs first, then the largest."""
    parts = [
        part
        for part, _ in leaves
        if _SMALLEST < part.end - part.start <= MAX_BYTES
        and not part.media_type.startswith(b"text/")
        and (part.media_type in _TYPES or part.ending in _ENDINGS)
    ]
    if not parts or not _is_installed():
        return []
    parts.sort(key=lambda p: (b"pdf" not in p.media_type and p.ending != "pdf", p.start - p.end))
    return parts[:MAX_PICTURES]


def read(data: bytes) -> tuple[str, list[str]]:
    """The text of a PDF's first page, and what the QR codes on it or in a picture say."""
    text, *codes = _reader.ask(data).decode(errors="replace").split("\0")
    return text, codes


@cache
def _is_installed() -> bool:
    from importlib.util import find_spec  # most mail never gets here

    return all(map(find_spec, ("pypdfium2", "zxingcpp", "PIL")))


class _Reader:
    """One child at a time. Each way, a message is its length in four bytes and then itself."""

    def __init__(self) -> None:
        self._lock = allocate_lock()
        self._child: tuple[Popen[bytes], socket] | None = None

    def ask(self, data: bytes) -> bytes:
        with self._lock:
            # A child that was there before may just have left, so a new one gets a second try.
            for _ in range(2 if self._child else 1):
                try:
                    return self._exchange(data)
                except TimeoutError:
                    self._stop()
                    break
                except (OSError, EOFError):
                    self._stop()
        return b""

    def _exchange(self, data: bytes) -> bytes:
        self._child = self._child or _start()
        line = self._child[1]
        line.settimeout(WAIT)
        line.sendall(len(data).to_bytes(4) + data, _no_signal())
        with line.makefile("rb") as answers:
            size = int.from_bytes(header := answers.read(4))
            if len(header) < 4 or size > _MAX_ANSWER or len(answer := answers.read(size)) < size:
                raise EOFError
        return answer

    def _stop(self) -> None:
        if self._child:
            (process, line), self._child = self._child, None
            line.close()
            process.kill()
            process.wait()


def _no_signal() -> int:
    from socket import MSG_NOSIGNAL  # commands that write to pipes die of SIGPIPE

    return MSG_NOSIGNAL


def _start() -> "tuple[Popen[bytes], socket]":
    import socket  # slow to import, as is subprocess
    import subprocess

    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-B", _CHILD],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            # It needs to find its libraries, and none of our secrets.
            env={name: os.environ[name] for name in ("PYTHONPATH", "HOME") if name in os.environ},
        )
    return process, ours


def _forget_the_parents_child() -> None:
    global _reader
    _reader = _Reader()


_reader = _Reader()
os.register_at_fork(after_in_child=_forget_the_parents_child)
