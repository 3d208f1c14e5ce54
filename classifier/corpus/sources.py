"""Streams the documents of any SOURCE, in a stable order.

A source is a message, "-", a folder of messages, a Maildir tree, an mbox or a folder of them,
a TREC index or a table. One that is missing or makes no sense raises an error that names it.
"""

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import BinaryIO

from classifier.corpus import mailboxes, maildirs, mbox
from classifier.corpus.document import Document, Filed
from classifier.corpus.folders import Role, role
from classifier.errors import DataError, MissingInputError

_TABLES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm")
_INDEXES = ("index", ".idx")
_ARCHIVES = (".gz", ".tgz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".7z")
_INDEX_LINE = re.compile(r'\s*"?([^\s,;"]+)"?[\s,;]+"?(.*?)"?[\s,;]*')
_NUMBERED = re.compile(r"\d")
_PLAIN_PATH = re.compile(r"[\w/.][^\0\\,;]*")
_DATED = re.compile(r"\D*(?:19|20)\d\d(?:-\d\d)?\D*")  # as archives are named


def _table_rows(path: str) -> Iterator[Document]:
    from classifier.corpus.tables import rows

    return rows(path)


@dataclass(frozen=True)
class Sources:
    """How sources are read."""

    junk_folders: tuple[str, ...] = ()
    trash_folders: tuple[str, ...] = ()
    table_rows: Callable[[str], Iterator[Document]] = _table_rows
    all_tables: bool = False  # every file is a table, whatever its name
    classes_apart: bool = False  # a folder of messages is a class, even if it is the only source

    def documents(self, sources: Iterable[str]) -> Iterator[Document]:
        sources = list(sources)
        for source in sources:
            if source != "-" and not os.path.exists(source):
                raise MissingInputError(f"{source}: no such file or folder")
            _refuse_archive(source)
        apart = self.classes_apart or len(sources) > 1
        return chain.from_iterable(self._source(source, apart) for source in sources)

    def _source(self, source: str, apart: bool) -> Iterator[Document]:
        if source == "-":
            yield from mbox.documents("-", sys.stdin.buffer, None, None, self._role)
        elif os.path.isdir(source):
            if root := maildirs.root_in(source):
                yield from mailboxes.in_maildir(root, self._role)
            elif part := mailboxes.in_maildir_part(source, self._role):
                yield from part
            elif mailboxes.holds_mboxes(source) and not _label_of_folder(source):
                yield from mailboxes.in_mboxes(source, self._role)
            else:
                yield from self._folder(source, _class_of(source) if apart else None)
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
                    label = _label_in_name(source)
                    folder = None if label else mailboxes.named_mbox(source, self._role)
                    yield from mbox.documents(source, file, label, folder, self._role)

    def _folder(self, folder: str, label: str | None = None) -> Iterator[Document]:
        """Labels come from the top sub-folders, else the folder's name, else the files'."""
        own = _label_of_folder(folder)
        entries = mailboxes.listing(folder)
        sorted_in_classes = any(entry.is_dir() for entry in entries) and not (label or own)
        for entry in entries:
            if entry.is_dir():
                if not (label and entry.is_symlink()):  # a loop would never end
                    inner = label or own or _label_of_folder(entry.path) or entry.name
                    maildir = maildirs.is_folder(entry.path)
                    yield from (_labelled if maildir else self._folder)(entry.path, inner)
            elif entry.name.endswith((*_INDEXES, ".msf")) or not entry.is_file():
                continue
            elif found := label or own or _label_in_name(entry.name):
                yield from self._file_in_folder(entry.path, found)
            elif not sorted_in_classes:  # else it is a note beside the classes
                yield from self._file_in_folder(entry.path, None)

    def _file_in_folder(self, path: str, label: str | None) -> Iterator[Document]:
        _refuse_archive(path)
        # Single messages come numbered, and in such numbers that they are left to the workers.
        name = path.rpartition("/")[2]
        if name.endswith((".mbox", ".mbx")) or not _NUMBERED.search(name) or _DATED.fullmatch(name):
            with open(path, "rb") as file:
                yield from mbox.documents(path, file, label, None, self._role)
        else:
            yield Document(path, label)

    def _role(self, folder: str) -> Role:
        return role(folder, self.junk_folders, self.trash_folders)


def _refuse_archive(path: str) -> None:
    if path.endswith(_ARCHIVES) and not os.path.isdir(path):
        raise DataError(f"{path} is compressed or an archive", "unpack it first")


def _labelled(maildir: str, label: str | None) -> Iterator[Document]:
    """A Maildir that is one class of a corpus, and nobody's mailbox."""
    for document in mailboxes.in_maildir_folder(maildir, Filed(maildir, Role.ORDINARY)):
        yield Document(document.source, label)


def _class_of(folder: str) -> str | None:
    """The folder's own name, unless sub-folders or the names of most files give the classes."""
    entries = mailboxes.listing(folder)
    named = sum(bool(_label_in_name(entry.name)) for entry in entries)
    if 2 * named > len(entries) or any(entry.is_dir() for entry in entries):
        return None
    return _label_of_folder(folder) or os.path.basename(os.path.abspath(folder))


def _label_in_name(path: str) -> str | None:
    name = os.path.basename(path).lower()
    return "ham" if name.startswith("ham") else "spam" if name.startswith("spam") else None


def _label_of_folder(path: str) -> str | None:
    """Corpora name their classes "Spam", "spam-2", "easy_ham" or "notspam"."""
    name = os.path.basename(os.path.abspath(path)).lower()
    if re.fullmatch(r"((easy|hard)[-_ ])?ham[-_ \d]*|no[nt][-_ ]?spam", name):
        return "ham"
    return "spam" if re.fullmatch(r"spam[-_ \d]*|junk", name) else None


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
