"""One message or table row, with where it came from."""

import os
from typing import NamedTuple


class Document(NamedTuple):
    source: str  # a path, with ":N" for the Nth message of an mbox or line of a table
    label: str | None
    data: bytes | None = None  # None: the file at `source`, left for a worker to read

    def read(self) -> bytes:
        if self.data is not None:
            return self.data
        # Three system calls, where open() makes seven: a fifth of the time for small mail.
        descriptor = os.open(self.source, os.O_RDONLY)
        try:
            data = os.read(descriptor, _FIRST_READ)
            if len(data) < _FIRST_READ:
                return data
            with open(descriptor, "rb", closefd=False) as rest:
                return data + rest.read()
        finally:
            os.close(descriptor)


_FIRST_READ = 32 * 1024


def text_document(source: str, label: str | None, text: str) -> Document:
    """Plain text as a message with no headers, so that "Note: call me" stays text."""
    return Document(source, label, b"\n" + text.encode())
