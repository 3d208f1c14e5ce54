"""Teaching from whole mailboxes and corpora, on several cores.

Lessons are stored as they are read, or a mailbox at a time, so a run that fails keeps what it had
learned, and a second run adds only the rest.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress, groupby, islice
from typing import NamedTuple

from classifier.corpus import packing
from classifier.corpus.batches import process, with_progress
from classifier.corpus.document import Document, without_blanks
from classifier.corpus.folders import Role
from classifier.errors import DataError, UsageError
from classifier.labels import HAM_SPAM
from classifier.lessons.lesson import Lesson
from classifier.mail import head, verdicts
from classifier.models.model import Model
from milter.filtering import activity
from milter.filtering.history.writing import note_lessons
from milter.teaching import filing
from milter.teaching.teacher import Teacher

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
    "doubtful": "left out as filed in a place that may hold either",
    "suspect": "left out as too much like spam to be taught as ham without --ham",
    "provider_verdict": "left out as mail in a provider's Junk that looks good",
    "unreadable": "left out as moved meanwhile, damaged or encrypted",
    "nothing_attached": "left out as having no message attached",
    "too_old": "left out as older than max_lessons_per_user allows",
}
_PER_COMMIT = 1024
_UNREADABLE = b"unreadable"  # known by identity, since an empty message is a message


@dataclass(frozen=True)
class Orders:
    action: str | None = None  # "ham", "spam", FORGET, or None for each message's own label
    attached: bool = False  # the messages attached to each one, in its place
    dry_run: bool = False
    jobs: int = 1


class _Seen(NamedTuple):
    lesson: Lesson  # with no label yet
    mark: verdicts.Mark | None  # unchecked: a forged verdict is merely left out
    own_head: bytes  # if the user may have written it


class BulkLesson:
    """One run, for one user."""

    def __init__(self, teacher: Teacher, model: Model, user: str, orders: Orders) -> None:
        self.by_folder: defaultdict[str, Counter[str]] = defaultdict(Counter)  # "" for no mailbox
        self._teacher, self._model, self._orders = teacher, model, orders
        self._user = teacher.users.name(user)
        self._action = orders.action
        self._labels: dict[bytes, str] = {}  # of this run
        self._has_sent = False

    @property
    def results(self) -> Counter[str]:
        return sum(self.by_folder.values(), Counter())

    def run(self, sources: Iterable[Iterable[Document]]) -> None:
        """Each mailbox is looked through as a whole, and all else is one stream."""
        numbered = ((at, document) for at, source in enumerate(sources, 1) for document in source)
        for mailbox, group in groupby(numbered, lambda pair: pair[1].filed and pair[0]):
            documents = (document for _, document in group)
            if mailbox:
                (self._learn if self._action else self._sift)(self._from_mailbox(documents))
            else:
                self._learn(
                    documents if self._action else map(_labelled, without_blanks(documents))
                )

    def _learn(self, documents: Iterable[Document]) -> None:
        shown = with_progress(documents, "Learning")
        pending: list[tuple[Document, _Seen]] = []
        for batch, found in process(self._read, shown, self._orders.jobs, _content):
            pending += self._readable(zip(batch, found, strict=True))
            if len(pending) >= _PER_COMMIT:
                self._store(pending)
                pending = []
        self._store(pending)

    def _from_mailbox(self, documents: Iterable[Document]) -> list[Document]:
        kept: list[Document] = []
        for document in documents:
            # `--ham ~/Maildir` cannot mean Junk, nor `--spam ~/Maildir` the archive.
            place = document.filed
            marked = place and place.junk_keyword and place.role.wanted and self._action == "ham"
            meant = self._action == FORGET or (place and place.named and not marked)
            agrees = document.label and self._action in (None, document.label)
            if agrees or (self._action and meant):
                kept.append(document)
            else:
                self._count(document, "other_label" if document.label else "doubtful")
        if self._action == FORGET:
            return kept
        surplus = max(0, len(kept) - self._teacher.store.caps.lessons_per_user)
        for document in kept[:surplus]:
            self._count(document, "too_old")
        kept = kept[surplus:]
        self._has_sent = any(map(_is_in_sent, kept))
        return kept

    def _sift(self, documents: list[Document]) -> None:
        """As `_learn`, but it holds the lessons until it has found those that are misfiled."""
        from milter.teaching import strays

        def work(raws: list[bytes]) -> tuple[list[list[_Seen] | None], strays.Survey | None]:
            found, readable = self._read(raws), [raw for raw in raws if raw is not _UNREADABLE]
            excerpts = [seen[0].lesson.message() for seen in found if seen]
            return found, strays.survey(excerpts, readable, self._model) if readable else None

        held: list[tuple[Document, _Seen]] = []
        parts, shown = [], with_progress(documents, "Learning")
        for batch, (found, part) in process(work, shown, self._orders.jobs, _content):
            held += self._readable(zip(batch, found, strict=True))
            parts += [part] if part else []
        if not held:
            return
        places = [document.filed for document, _ in held if document.filed]
        flagged = [bool(seen.mark and seen.mark.verdict == "spam") for _, seen in held]
        misfiled = strays.find(places, flagged, parts)
        for document, _ in compress(held, misfiled):
            self._count(document, "suspect" if document.label == "ham" else "provider_verdict")
        kept = compress(held, ~misfiled)
        while some := list(islice(kept, _PER_COMMIT)):
            self._store(some)

    def _read(self, raws: list[bytes]) -> list[list[_Seen] | None]:
        """Runs in a worker. None stands for a file that could not be read."""
        found: list[list[_Seen] | None] = []
        for raw in raws:
            messages = packing.attached(raw) if self._orders.attached else [raw]
            found.append(None if raw is _UNREADABLE else list(map(self._seen, messages)))
        return found

    def _seen(self, raw: bytes) -> _Seen:
        if self._action == FORGET:
            return _Seen(Lesson(self._user, self._teacher.identity(raw), "", b""), None, b"")
        own_head = raw[: head.span(raw)[1]] if self._has_sent and filing.is_own(raw) else b""
        return _Seen(self._teacher.lesson(self._user, "", raw), verdicts.mark(raw), own_head)

    def _readable(
        self, found: Iterable[tuple[Document, list[_Seen] | None]]
    ) -> Iterator[tuple[Document, _Seen]]:
        for document, messages in found:
            if not messages:
                self._count(document, "unreadable" if messages is None else "nothing_attached")
            for seen in messages or ():
                yield document, seen

    def _store(self, readable: list[tuple[Document, _Seen]]) -> None:
        if readable and self._action == FORGET:
            self._forget(readable)
        elif readable:
            self._teach(self._with_labels(readable))
            sent = [seen.own_head for one, seen in readable if seen.own_head and _is_in_sent(one)]
            if sent and self._action != "spam" and not self._orders.dry_run:
                self._teacher.wrote(self._user, sent)

    def _forget(self, messages: list[tuple[Document, _Seen]]) -> None:
        store, identities = self._teacher.store, [seen.lesson.identity for _, seen in messages]
        taught = store.labels_of(self._user, identities, inferred=True)
        for (document, seen), label in zip(messages, taught, strict=True):
            first = seen.lesson.identity not in self._labels
            self._labels[seen.lesson.identity] = FORGET
            self._count(document, "forgotten" if label and first else "unknown")
        if not self._orders.dry_run:
            self._teacher.forget_identities(self._user, identities)

    def _with_labels(self, messages: list[tuple[Document, _Seen]]) -> list[tuple[Document, _Seen]]:
        """Those that teach something, with their labels."""
        marked = [seen.lesson.identity for _, seen in messages if seen.mark]
        taught = dict(zip(marked, self._teacher.store.labels_of(self._user, marked), strict=True))
        kept = []
        for document, (lesson, mark, _) in messages:
            label = self._action or str(document.label)
            if not (self._action or _teaches(document, mark, taught.get(lesson.identity))):
                self._count(document, "own_verdict")
            elif earlier := self._labels.get(lesson.identity):
                # The first copy decides, or each run would flip it twice.
                self._count(document, "known" if earlier == label else "other_label")
            else:
                self._labels[lesson.identity] = label
                kept.append((document, _Seen(lesson._replace(label=label), mark, b"")))
        return kept

    def _teach(self, messages: list[tuple[Document, _Seen]]) -> None:
        store, lessons = self._teacher.store, [seen.lesson for _, seen in messages]
        if self._orders.dry_run:
            held = store.labels_of(self._user, [lesson.identity for lesson in lessons])
            news = [lesson.label != label for lesson, label in zip(lessons, held, strict=True)]
        else:
            news = store.teach(lessons, publish=False)
        corrected: defaultdict[str, list[_Seen]] = defaultdict(list)
        for (document, seen), new in zip(messages, news, strict=True):
            self._count(document, seen.lesson.label if new else "known")
            if new and not self._orders.dry_run:
                corrected[seen.lesson.label].append(seen)
        for label, own in corrected.items():
            settings = self._teacher.settings
            activity.count_corrections(settings.state, label, (seen.mark for seen in own))
            note_lessons(settings, self._user, (seen.lesson.identity for seen in own), label)

    def _count(self, document: Document, result: str) -> None:
        self.by_folder[document.filed.folder if document.filed else ""][result] += 1


def _content(document: Document) -> bytes:
    """In a Maildir, a client may rename a file at any moment. One bad file must not stop all."""
    if not document.filed or document.span:
        return document.read()
    try:
        raw = document.read()
    except (FileNotFoundError, DataError):
        return _UNREADABLE
    start, end = head.span(raw)
    return raw if start != end else _UNREADABLE


def _labelled(document: Document) -> Document:
    if document.label in HAM_SPAM:
        return document
    if document.label is None:
        raise UsageError(f"{document.source} has no label", "say --spam or --ham")
    raise DataError(
        f"{document.source} has the label {document.label!r}, which is not ham or spam",
        "say --spam or --ham, or rename it with --relabel",
    )


def _teaches(document: Document, mark: verdicts.Mark | None, taught: str | None) -> bool:
    if not mark:
        return True
    junk, unread = document.label == "spam", bool(document.filed and not document.filed.read)
    return bool(filing.of_resting(junk=junk, unread=unread, verdict=mark.verdict, taught=taught))


def _is_in_sent(document: Document) -> bool:
    return document.filed is not None and document.filed.role is Role.SENT
