"""Stored lessons, whether excerpts or hashed features, as the learner takes them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import groupby, islice
from typing import TYPE_CHECKING

from classifier import workers
from classifier.errors import StoreError
from classifier.features.extract import join
from classifier.labels import HAM_SPAM
from classifier.layers.base import Base
from classifier.layers.batch import Batch
from classifier.layers.learner import Prepared
from classifier.layers.order import Mixed
from classifier.lessons.hashed import Unpacked, unpack
from classifier.lessons.lesson import Lesson
from classifier.lessons.store import Store
from classifier.mail.message import Message

if TYPE_CHECKING:
    from concurrent.futures import Future

_BATCH = 64
_Some = list[tuple[int, Lesson]]
_Result = tuple[Prepared | None, StoreError | None]


def in_order(store: Store, user: str, mixed: Mixed, start: int) -> Iterator[tuple[int, Lesson]]:
    """From the `start`th to be learned. Each comes with its place in the log."""
    if start < sum(mixed):
        labels = store.labels(user)
        places = list(mixed.places(labels))
        done = [labels[place] for place in places[:start]]
        logs = {label: store.lessons(user, done.count(label), label) for label in HAM_SPAM}
        for place in places[start:]:
            if lesson := next(logs[labels[place]], None):  # else the log has just changed
                yield place, lesson
    start = max(start, sum(mixed))
    yield from enumerate(store.lessons(user, start), start)


class Preparer:
    """Workers start when they are first wanted, and serve every turn until it is closed."""

    def __init__(self, base: Base, jobs: int) -> None:
        self.jobs = jobs
        self._work = partial(_prepared, base)
        self._submit: Callable[[_Some], Future[_Result]] | None = None
        self._workers = ExitStack()

    def in_batches(self, lessons: Iterable[tuple[int, Lesson]], many: bool) -> Iterator[_Result]:
        """Each lesson has its place in the log. One that is damaged is left out, and named."""
        rest = iter(lessons)
        batches = iter(lambda: list(islice(rest, _BATCH)), [])
        if self.jobs == 1 or not many:
            return map(self._work, batches)
        if not self._submit:
            self._submit = self._workers.enter_context(workers.forked(self._work, self.jobs))
        return (future.result() for future in list(map(self._submit, batches)))

    def close(self) -> None:
        self._workers.close()


def _prepared(base: Base, lessons: _Some) -> _Result:
    damage = None
    sound: _Some = []
    held: list[Message | Unpacked] = []
    for place, lesson in lessons:
        try:
            held.append(
                unpack(lesson.excerpt, base.groups) if lesson.is_hashed else lesson.message()
            )
            sound.append((place, lesson))
        except StoreError as error:
            damage = error
    if not sound:
        return None, damage
    parts, below = [], []
    for _, alike in groupby(held, type):
        run = list(alike)
        if messages := [one for one in run if isinstance(one, Message)]:
            parts.append(base.features(messages, for_layers=True))
            below += base.log_odds(parts[-1], messages)
        else:
            parts.append(join([one.features for one in run if isinstance(one, Unpacked)]))
            below += base.log_odds_of_hashed(parts[-1])
    senders = [one.sender if isinstance(one, Message) else one.origin for one in held]
    features = parts[0] if len(parts) == 1 else join(parts)
    batch = Batch.of(features, senders, [one.proof for one in held])
    is_spam = [lesson.label == "spam" for _, lesson in sound]
    inferred = [lesson.inferred for _, lesson in sound]
    return Prepared(below, batch, is_spam, inferred, [place for place, _ in sound]), damage
