"""One message or table row, with where it came from."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from classifier.corpus import packing
from classifier.corpus.folders import Role
from classifier.errors import DataError
from classifier.text import printable

_FIRST_READ = 32 * 1024


class Filed(NamedTuple):
    """How a message lies in someone's mailbox."""

    folder: str
    role: Role
    inbox: bool = False
    read: bool = False
    answered: bool = False  # or forwarded, or flagged
    junk_keyword: bool = False
    named: bool = False  # its folder is the source itself, and no folder below that
    hosted: bool = False  # at a provider, whose own filter fills Junk

    @property
    def label(self) -> str | None:
        if self.role is Role.JUNK:
            return "spam"
        wanted = self.role.wanted or self.role is Role.SENT
        return "ham" if wanted and not self.junk_keyword else None

    @property
    def skipped(self) -> bool:
        """Trash and Drafts are read only when asked for by name."""
        return self.role in (Role.TRASH, Role.DRAFTS) and not self.named


class Document(NamedTuple):
    source: str  # a path, with ":N" for the Nth message of an mbox or line of a table
    label: str | None  # "" for an empty cell in a table's column of labels
    data: bytes | None = None  # None: it is left in its file, for a worker to read
    filed: Filed | None = None
    span: tuple[str, int, int] | None = None  # an mbox, an offset and a length

    def read(self) -> bytes:
        """Uncompressed. Raises DataError if the file is no mail."""
        if self.data is not None:
            return self.data
        if self.span:
            return _from_mbox(*self.span)
        # Three system calls, where open() makes seven: a fifth of the time for small mail.
        descriptor = os.open(self.source, os.O_RDONLY)
        try:
            data = os.read(descriptor, _FIRST_READ)
            if len(data) == _FIRST_READ:
                with open(descriptor, "rb", closefd=False) as rest:
                    data += rest.read()
        finally:
            os.close(descriptor)
        return packing.mail_in(data, self.source)

    def original(self) -> bytes:
        """As it arrived, before SpamAssassin wrapped it: for teaching, training and testing."""
        return packing.unwrapped(self.read())


def text_document(source: str, label: str | None, text: str) -> Document:
    """Plain text as a message with no headers, so that "Note: call me" stays text."""
    return Document(source, label, b"\n" + text.encode(errors="replace"))


def labelled_only(documents: Iterable[Document]) -> Iterator[Document]:
    """Raises DataError at a document with no label, or if there are no documents."""
    empty = True
    for document in without_blanks(documents):
        if not document.label:
            if document.filed:  # a folder such as All Mail or "Old spam" says nothing for sure
                continue
            raise DataError(
                f"{document.source} has no label",
                "use a folder for each class or ham*/spam* file names, "
                "--label-column for a table, or --lines for a file of one document a line",
            )
        empty = False
        yield document
    if empty:
        raise DataError("the corpus is empty", "name a source that holds labelled documents")


def without_blanks(documents: Iterable[Document]) -> Iterator[Document]:
    """Leaves out the rows that nobody has labelled, and says so."""
    blank = []
    for document in documents:
        if document.label == "":
            blank.append(document.source)
        else:
            yield document
    if blank:
        more = f" and {len(blank) - 1:,} more" * (len(blank) > 1)
        note(f"left out for having a blank label: {blank[0]}{more}")


def note(text: str) -> None:
    """For a choice that was made about the input, and that its owner may not expect."""
    print("hamwise:", printable(text), file=sys.stderr)


def _from_mbox(path: str, offset: int, length: int) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        data = os.pread(descriptor, length, offset)
    finally:
        os.close(descriptor)
    if len(data) < length or not data.startswith(b"From "):
        raise DataError(f"{path} changed while it was read", "close the mail client and try again")
    return packing.unquoted(data)
