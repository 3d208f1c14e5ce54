"""Teaching from whole mailboxes and corpora, on several cores.

Lessons are stored as they are read, so a run that fails keeps what it had learned, and a second
run adds only the rest.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from classifier.corpus import maildirs, names
from classifier.corpus.batches import process
from classifier.corpus.document import Document
from classifier.errors import DataError, UsageError
from classifier.labels import HAM_SPAM
from classifier.lessons.lesson import Lesson, excerpt
from classifier.mail import verdicts
from classifier.mail.message import read
from milter.filtering import activity
from milter.teaching import filing
from milter.teaching.teacher import Teacher, is_plain_mail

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
    mark: verdicts.Mark | None  # unchecked: a forged verdict is merely left out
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
        root = os.path.abspath(maildirs.root_in(source) or source)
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
            raise UsageError(f"{document.source} has no label", "say --spam or --ham")
        raise DataError(
            f"{document.source} has the label {document.label!r}, which is not ham or spam",
            "say --spam or --ham, or rename it with --relabel",
        )

    def _read(self, raws: list[bytes]) -> list[_Seen]:
        """Runs in a worker."""
        seen = []
        for raw in raws:
            part = b"" if self._action == FORGET else excerpt(read(self._teacher.untagged(raw)))
            seen.append(_Seen(self._teacher.identity(raw), part, verdicts.mark(raw), not raw))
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
        given = [seen.identity for _, seen in readable if seen.mark]
        taught = dict(zip(given, store.labels_of(user, given), strict=True))
        lessons, marks = [], []
        for document, seen in readable:
            label = self._action or str(document.label)
            if not (self._action or _teaches(document, seen.mark, taught.get(seen.identity))):
                self.results["own_verdict"] += 1
            elif self._labels.setdefault(seen.identity, label) != label:
                self.results["other_label"] += 1  # or each run would flip it twice
            else:
                lessons.append(Lesson(user, seen.identity, label, seen.excerpt))
                marks.append(seen.mark)
        corrected: dict[str, list[verdicts.Mark | None]] = {label: [] for label in HAM_SPAM}
        for lesson, mark, news in zip(lessons, marks, store.teach(lessons), strict=True):
            self.results[lesson.label if news else "known"] += 1
            if news:
                corrected[lesson.label].append(mark)
        for label, marks in corrected.items():
            activity.count_corrections(self._teacher.settings.state, label, marks)


def _teaches(document: Document, mark: verdicts.Mark | None, taught: str | None) -> bool:
    unread = (
        type(document) is _Delivered and not names.parse(os.path.basename(document.source)).read
    )
    junk, verdict = document.label == "spam", mark.verdict if mark else None
    return bool(filing.of_resting(junk=junk, unread=unread, verdict=verdict, taught=taught))


def _in_maildir(document: Document) -> bool:
    folders = document.source.split("/")[-2:-1]
    return document.data is None and folders in (["cur"], ["new"])
