"""Teaching from whole mailboxes and corpora, on several cores.

Lessons are stored as they are read, so a run that fails keeps what it had learned, and a second
run adds only the rest.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from classifier.corpus.batches import process
from classifier.corpus.document import Document
from classifier.errors import DataError, UsageError
from classifier.lessons.lesson import Lesson, excerpt
from classifier.mail.message import read
from classifier.model import HAM_SPAM
from milter import activity, tagging
from milter.teaching import Teacher, is_plain_mail

FORGET = "forget"
# What can become of a message, and how that is said.
RESULTS = {
    "ham": "learned as ham",
    "spam": "learned as spam",
    "known": "already known",
    "forgotten": "forgotten",
    "unknown": "never taught",
    "own_verdict": "left out as filed by hamwise's own verdict",
    "other_label": "left out as filed under the other label",
    "unreadable": "left out as moved meanwhile, compressed or encrypted",
    "too_old": "left out as older than max_lessons_per_user allows",
}
_PER_COMMIT = 1024
# Not the seal, which holds for one host and one user. A forged verdict is merely left out.
_VERDICT = re.compile(rb"(?m)^X-Hamwise:\s*(ham|unsure|spam);")


class _Delivered(Document):
    """A file in a Maildir, which a mail client may rename at any moment."""

    def read(self) -> bytes:
        with suppress(FileNotFoundError):
            raw = super().read()
            if is_plain_mail(raw):
                return raw
        return b""


class _Seen(NamedTuple):
    identity: bytes
    excerpt: bytes
    given: str | None  # the verdict that we gave it
    marked_head: bytes  # its headers, if they hold a verdict
    empty: bool


class BulkLesson:
    """`action` is "ham", "spam", FORGET, or None for each message's own label."""

    def __init__(self, teacher: Teacher, user: str, action: str | None) -> None:
        self.results: Counter[str] = Counter()
        self._teacher = teacher
        self._user = teacher.users.name(user)
        self._action = action
        self._labels: dict[bytes, str] = {}  # of this run

    def chosen(self, source: str, documents: Iterable[Document]) -> Iterator[Document]:
        """Those of one source that are to be read, in the order in which to learn them."""
        if not os.path.isdir(source):
            yield from documents
            return
        for in_maildir, group in groupby(documents, _in_maildir):
            if in_maildir:
                yield from self._from_maildir(source, group)
            else:
                yield from group

    def run(self, documents: Iterable[Document], jobs: int) -> None:
        pending: list[tuple[Document, _Seen]] = []
        for batch, seen in process(self._read, map(self._labelled, documents), jobs):
            pending += zip(batch, seen, strict=True)
            if len(pending) >= _PER_COMMIT:
                self._store(pending)
                pending = []
        self._store(pending)

    def _from_maildir(self, source: str, documents: Iterable[Document]) -> list[Document]:
        root = os.path.abspath(source)
        kept: list[Document] = []
        for document in documents:
            # `--ham ~/Maildir` cannot mean Junk, nor `--spam ~/Maildir` the archive.
            contrary = {document.label, self._action} == set(HAM_SPAM)
            folder = contrary and os.path.dirname(os.path.abspath(document.source))
            if folder and root not in (folder, os.path.dirname(folder)):
                self.results["other_label"] += 1
            elif document.label or self._action:
                kept.append(_Delivered(*document))
        if self._action == FORGET:
            return kept
        surplus = max(0, len(kept) - self._teacher.store.caps.lessons_per_user)
        self.results["too_old"] += surplus
        return kept[surplus:]

    def _labelled(self, document: Document) -> Document:
        if self._action or document.label in HAM_SPAM:
            return document
        if document.label is None:
            raise UsageError(f"{document.source} has no label; say --spam or --ham")
        raise DataError(
            f"{document.source} has the label {document.label!r}, which is not ham or spam; "
            "say --spam or --ham, or rename it with --relabel"
        )

    def _read(self, raws: list[bytes]) -> list[_Seen]:
        """Runs in a worker."""
        seen = []
        for raw in raws:
            part, given, head = b"", None, b""
            if self._action != FORGET:
                part = excerpt(read(self._teacher.untagged(raw)))
                head = raw[slice(*tagging.head_span(raw))]
                if b"X-Hamwise" not in head:
                    head = b""
                elif not self._action and (mark := _VERDICT.search(head)):
                    given = mark[1].decode()
            seen.append(_Seen(self._teacher.identity(raw), part, given, head, not raw))
        return seen

    def _store(self, pending: list[tuple[Document, _Seen]]) -> None:
        store, user = self._teacher.store, self._user
        readable = [(d, seen) for d, seen in pending if not (seen.empty and type(d) is _Delivered)]
        self.results["unreadable"] += len(pending) - len(readable)
        if not readable:
            return
        if self._action == FORGET:
            forgotten = store.forget(user, [seen.identity for _, seen in readable])
            self.results.update(forgotten=forgotten, unknown=len(readable) - forgotten)
            return
        given = [seen.identity for _, seen in readable if seen.given]
        taught = dict(zip(given, store.labels_of(user, given), strict=True))
        lessons, heads = [], []
        for document, seen in readable:
            label = self._action or str(document.label)
            # Where there is a lesson already, the user has moved the message back.
            if seen.given and not taught[seen.identity] and _ours(document, seen.given):
                self.results["own_verdict"] += 1
            elif self._labels.setdefault(seen.identity, label) != label:
                self.results["other_label"] += 1  # or each run would flip it twice
            else:
                lessons.append(Lesson(user, seen.identity, label, seen.excerpt))
                heads.append(seen.marked_head)
        corrected: dict[str, list[bytes]] = {label: [] for label in HAM_SPAM}
        for lesson, head, news in zip(lessons, heads, store.teach_each(lessons), strict=True):
            self.results[lesson.label if news else "known"] += 1
            if news and head:
                corrected[lesson.label].append(head)
        for label, heads in corrected.items():
            activity.count_corrections(self._teacher.settings.state, label, heads)


def _ours(document: Document, verdict: str) -> bool:
    """Whether the message lies where our verdict put it, with no user's say in it."""
    if (verdict == "spam") == (document.label == "spam"):
        return True
    # Flagged, but not moved for want of a rule: until it is read, nobody has rescued it.
    unread = "S" not in os.path.basename(document.source).partition(":2,")[2]
    return verdict == "spam" and type(document) is _Delivered and unread


def _in_maildir(document: Document) -> bool:
    folders = document.source.split("/")[-2:-1]
    return document.data is None and folders in (["cur"], ["new"])
