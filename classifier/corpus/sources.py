"""Streams the documents of any SOURCE, in a stable order.

A source is a message, "-", a folder of messages, a Maildir tree, an mbox, a TREC index or a
table. One that is missing or makes no sense raises an error that names it.
"""

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

from classifier.corpus import maildirs, names
from classifier.corpus.document import Document
from classifier.corpus.folders import Role, role
from classifier.errors import DataError, MissingInputError

_LABELS = {Role.JUNK: "spam", Role.ORDINARY: "ham", Role.ARCHIVE: "ham", Role.SENT: "ham"}
_TABLES = (".csv", ".tsv", ".tab")
_INDEXES = ("index", ".idx")
_ARCHIVES = (".gz", ".tgz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".7z")
# What Dovecot's plugins write: gzip, bzip2, xz, Zstandard, LZ4 and mail_crypt.
_PACKED = re.compile(rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|Dovecot-LZ4|CRYPTED\x03\x07")
_INDEX_LINE = re.compile(r'\s*"?([^\s,;"]+)"?[\s,;]+"?(.*?)"?[\s,;]*')
_NUMBERED = re.compile(r"\d")
_PLAIN_PATH = re.compile(r"[\w/.][^\0\\,;]*")
# The date tells a separator from a sentence that starts with "From".
_MBOX_SEPARATOR = re.compile(rb"From \S.{0,200} \d\d?:\d\d")
_QUOTED_FROM = re.compile(rb"(?m)^>(>*From )")


def _table_rows(path: str) -> Iterator[Document]:
    from classifier.corpus.tables import rows

    return rows(path)


class _InMaildir(Document):
    """Scores of a store that packs its mail would be noise that looks like a result."""

    def read(self) -> bytes:
        raw = super().read()
        if _PACKED.match(raw):
            raise DataError(
                f"{self.source} is compressed or encrypted", "use a plain copy of the mail"
            )
        return raw


@dataclass(frozen=True)
class Sources:
    """How sources are read."""

    junk_folders: tuple[str, ...] = ()
    trash_folders: tuple[str, ...] = ()
    table_rows: Callable[[str], Iterator[Document]] = _table_rows
    all_tables: bool = False  # every file is a table, whatever its name

    def documents(self, sources: Iterable[str]) -> Iterator[Document]:
        sources = list(sources)
        for source in sources:
            if source != "-" and not os.path.exists(source):
                raise MissingInputError(f"{source}: no such file or folder")
            _refuse_archive(source)
        return chain.from_iterable(map(self._source, sources))

    def _source(self, source: str) -> Iterator[Document]:
        if source == "-":
            yield from _mail("-", None, sys.stdin.buffer)
        elif os.path.isdir(source):
            root = maildirs.root_in(source)
            yield from self._maildir(root) if root else self._folder(source)
        elif self.all_tables or source.lower().endswith(_TABLES):
            yield from self.table_rows(source)
        else:
            with open(source, "rb") as file:
                start = file.peek(4096)[:4096].decode("utf-8-sig", "replace")
                if source.lower().endswith(_INDEXES) or _starts_index(source, start):
                    yield from _index(source, file)
                elif re.match(r"(?i)\s*(ham|spam)\t", start):
                    yield from self.table_rows(source)
                else:
                    yield from _mail(source, _label_in_name(source), file)

    def _folder(self, folder: str, label: str | None = None) -> Iterator[Document]:
        """Labels come from the top sub-folders, else the folder's name, else the files'."""
        own = _label_of_folder(folder)
        entries = _listing(folder)
        sorted_in_classes = any(entry.is_dir() for entry in entries) and not (label or own)
        for entry in entries:
            if entry.is_dir():
                if not (label and entry.is_symlink()):  # a loop would never end
                    inner = label or own or _label_of_folder(entry.path) or entry.name
                    maildir = maildirs.is_folder(entry.path)
                    yield from (_messages if maildir else self._folder)(entry.path, inner)
            elif entry.name.endswith((*_INDEXES, ".msf")) or not entry.is_file():
                continue
            elif found := label or own or _label_in_name(entry.name):
                yield from self._file_in_folder(entry.path, found)
            elif not sorted_in_classes:  # else it is a note beside the classes
                yield from self._file_in_folder(entry.path, None)

    def _file_in_folder(self, path: str, label: str | None) -> Iterator[Document]:
        _refuse_archive(path)
        # Single messages come numbered, and in such numbers that they are left to the workers.
        if path.endswith((".mbox", ".mbx")) or not _NUMBERED.search(path, path.rfind("/")):
            with open(path, "rb") as file:
                yield from _mail(path, label, file)
        else:
            yield Document(path, label)

    def _maildir(self, root: str) -> Iterator[Document]:
        """In order of arrival across the folders, since learning depends on the order."""
        return iter(sorted(self._mail_folders(root), key=_arrival))

    def _mail_folders(self, root: str) -> Iterator[Document]:
        # A root such as Maildir/.Trash is itself a folder with a role.
        own = self._role(_below_top(root))
        for path, below, _ in os.walk(root):
            if maildirs.is_folder(path):
                below[:] = [name for name in below if name not in ("cur", "new", "tmp")]
                found = self._role(os.path.relpath(path, root)) if own is Role.ORDINARY else own
                if found in _LABELS or found is own:
                    yield from _messages(path, _LABELS.get(found))
            below.sort()

    def _role(self, folder: str) -> Role:
        return role(folder, self.junk_folders, self.trash_folders)


def _refuse_archive(path: str) -> None:
    if path.endswith(_ARCHIVES) and not os.path.isdir(path):
        raise DataError(f"{path} is compressed or an archive", "unpack it first")


def _listing(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted((e for e in entries if e.name[0] != "."), key=lambda entry: entry.name)


def _below_top(folder: str) -> str:
    """A mail folder's path from the top of its Maildir, or its bare name if it is the top."""
    top, inside = os.path.split(os.path.abspath(folder))
    while (
        maildirs.is_folder(top) and maildirs.is_root(above := os.path.dirname(top)) and above != top
    ):
        top, inside = above, os.path.join(os.path.basename(top), inside)
    return inside


def _messages(maildir: str, label: str | None) -> Iterator[Document]:
    for name in "cur", "new":
        if os.path.isdir(folder := os.path.join(maildir, name)):
            for entry in _listing(folder):
                deleted = names.parse(entry.name).deleted
                if entry.is_file(follow_symlinks=False) and not deleted:
                    yield _InMaildir(entry.path, label)


def _arrival(document: Document) -> tuple[int, str]:
    try:
        return os.stat(document.source).st_mtime_ns, os.path.basename(document.source)
    except FileNotFoundError:  # a client has just renamed it, which its reader will report
        return 0, ""


def _label_in_name(path: str) -> str | None:
    name = os.path.basename(path).lower()
    return "ham" if name.startswith("ham") else "spam" if name.startswith("spam") else None


def _label_of_folder(path: str) -> str | None:
    """Corpora name their classes "Spam", "spam-2", "easy_ham" or "notspam"."""
    name = os.path.basename(os.path.abspath(path)).lower()
    if re.fullmatch(r"((easy|hard)[-_ ])?ham[-_ \d]*|no[nt][-_ ]?spam", name):
        return "ham"
    return "spam" if re.fullmatch(r"spam[-_ \d]*|junk", name) else None


def _mail(source: str, label: str | None, file: BinaryIO) -> Iterator[Document]:
    """One message, or each of an mbox."""
    first = file.readline()
    if not _MBOX_SEPARATOR.match(first):
        yield Document(source, label, first + file.read())
        return
    count, message, after_blank = 0, bytearray(first), False
    for line in file:
        if after_blank and _MBOX_SEPARATOR.match(line):
            count += 1
            yield Document(f"{source}:{count}", label, _QUOTED_FROM.sub(rb"\1", message))
            message.clear()
        message += line
        after_blank = line in (b"\n", b"\r\n")
    if count:
        yield Document(f"{source}:{count + 1}", label, _QUOTED_FROM.sub(rb"\1", message))
    else:
        yield Document(source, label, bytes(message))


def _starts_index(source: str, start: str) -> bool:
    entry = _INDEX_LINE.fullmatch(start.lstrip().partition("\n")[0][:1000])
    if entry is None or entry[1].lower() not in ("ham", "spam"):
        return False
    return os.path.isfile(os.path.join(os.path.dirname(source), entry[2]))


def _index(source: str, file: BinaryIO) -> Iterator[Document]:
    folder = os.path.join(os.path.dirname(source), "")
    lines = io.TextIOWrapper(file, "utf-8-sig", "surrogateescape")
    started = False
    for number, line in enumerate(lines, 1):
        label, _, name = line.rstrip().partition(" ")
        # A plain line is taken on trust: looking for each file first costs a tenth of the time.
        if label not in ("ham", "spam") or not _PLAIN_PATH.fullmatch(name):
            if not line.strip(' \t\n,;"') or line.startswith("#"):
                continue
            entry = _INDEX_LINE.fullmatch(line[:5000])
            label, name = (entry[1], entry[2].replace("\\", "/")) if entry else ("", "")
            label = label.lower() if label.lower() in ("ham", "spam") else label
            if "\0" in name or not os.path.isfile(os.path.join(folder, name)):
                if not started and number <= 5 and label not in ("ham", "spam"):
                    continue  # a title, or column names
                raise DataError(
                    f"{source}:{number}: expected a label and the path of an existing file, "
                    f"in UTF-8, but found {line.strip()[:80]!r}"
                )
        started = True
        yield Document(name if name[0] == "/" else folder + name, label)
    if not started:
        raise DataError(f"{source}: no line has a label and the path of an existing file")
