"""Bringing the layers' files up to date with the lessons.

Any number of processes may do it at once, and any may be killed. New lessons are added to a saved
learner. After any other change, or a long run of one label, the layer is derived afresh, with the
same result as if the log had always been so. Work is done in short turns, so that a long log holds
up nobody else's lesson.
A store or folder that cannot be used raises StoreError; a damaged store loses its layers.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from classifier.errors import DataError, MissingInputError, StoreError
from classifier.layers import upkeep
from classifier.layers.folder import Folder
from classifier.layers.learner import NO_EFFECT, Learner, Prepared
from classifier.layers.order import Mixed, mixed_part
from classifier.layers.preparing import Preparer, in_order
from classifier.layers.upkeep import SAVED, SETTLED, Job, Stamp
from classifier.layers.weights import SITE_BITS, USER_BITS
from classifier.lessons.database import DamagedStoreError
from classifier.lessons.opening import open_store
from classifier.models import model_file

_STANDING_IN = 32  # lessons
_TURN_SECONDS = 0.2
_QUICK = 1500  # lessons: so few are learned in one turn
_UNSAVED = 300  # so few are learned again, which costs less than saving the learner each time


@dataclass
class _Progress:
    name: str
    learner: Learner
    stamp: Stamp  # what it has learned
    mixed: Mixed  # and in which order
    saved: int  # the position of its copy on disk


class Deriver:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._store = open_store(folder.state)
        self._done: object = None  # the state of things when nothing was last left to do
        self._long: _Progress | None = None  # of one long log, for the next turn or refresh
        self._preparer = Preparer(folder.base, 1)
        self._stood_in: set[Job] = set()
        self._damage: tuple[int, str] | None = None  # and the time of the store that has it
        self._skipped: StoreError | None = None

    def refresh(self, jobs: int) -> None:
        self._preparer = Preparer(self._folder.base, jobs)
        store_time = self._folder.store_time()
        if self._damage and self._damage[0] == store_time:
            raise DamagedStoreError(self._damage[1])
        try:
            while not self._turn():
                time.sleep(0.001)  # whoever waits for the lock gets it
        except DamagedStoreError as error:
            self._damage = store_time, str(error)
            shutil.rmtree(self._folder.root, ignore_errors=True)  # nothing vouches for them now
            raise
        except OSError as error:
            raise StoreError(
                f"cannot write to {self._folder.root}: {error.strerror}",
                "check the free space and the permissions of the state folder",
            ) from error
        finally:
            self._preparer.close()
        skipped, self._skipped = self._skipped, None
        if skipped:
            raise skipped

    def _turn(self) -> bool:
        """Returns whether all is done."""
        folder = self._folder
        if not (folder.store_time() or folder.exists()):
            return True
        if self._done == (folder.store_time(), self._store.heads(), folder.time()):
            self._long = None
            return True
        with upkeep.locked(folder):
            store_time, heads = folder.store_time(), self._store.heads()
            deadline = time.monotonic() + _TURN_SECONDS
            jobs = upkeep.plan(folder.path, heads)
            for at, job in enumerate(jobs):
                if time.monotonic() > deadline:
                    return False
                if not self._derive(job):
                    for waiting in jobs[at:]:
                        self._stand_in(waiting)
                    return False
            self._stood_in.clear()
            upkeep.mark_checked(folder.path, store_time)
            self._done = store_time, heads, folder.time()
        return True

    def _derive(self, job: Job) -> bool:
        """Returns whether the layer is written."""
        progress, wanted = self._resume(job), job.wanted
        start = progress.stamp.position
        end = min(start + _QUICK * self._preparer.jobs, wanted.position)
        if end < wanted.position:
            self._long = progress
        elif end > _QUICK // 2 and (not self._long or self._long.name == job.name):
            self._long = progress  # bulk teaching is about to bring more
        try:
            for some in self._lessons(job, progress.mixed, start, end):
                progress.learner.learn(some)
        except BaseException:
            self._long = None  # it is not known how far the learner got
            raise
        progress.stamp = wanted._replace(position=end)
        if end < wanted.position:
            return False
        learner, path = progress.learner, self._folder.path
        upkeep.publish(path, job, *learner.layer_contents())
        if end - progress.saved > _UNSAVED:
            description, arrays = learner.contents()
            description |= {"stamp": wanted, "mixed": progress.mixed}
            upkeep.write(path / (job.name + SAVED), description, arrays)
            progress.saved = end
        return True

    def _resume(self, job: Job) -> _Progress:
        mixed, long = mixed_part(self._store.labels(job.user)[: job.wanted.position]), self._long
        if (
            long
            and (long.name, long.mixed) == (job.name, mixed)
            and long.stamp.leads_to(job.wanted)
        ):
            return long
        with suppress(DataError, MissingInputError):
            description, arrays = model_file.read(self._folder.path / (job.name + SAVED))
            stamp = Stamp(*description["stamp"])
            if stamp.leads_to(job.wanted) and Mixed(*description["mixed"]) == mixed:
                learner = Learner.restore(description, arrays)
                return _Progress(job.name, learner, stamp, mixed, stamp.position)
        learner = Learner(USER_BITS if job.user else SITE_BITS)
        return _Progress(job.name, learner, job.wanted._replace(position=0), mixed, 0)

    def _stand_in(self, job: Job) -> None:
        """While a long log is learned, the latest lessons count through their near copies alone."""
        if job.name == SETTLED or not job.has_news() or job in self._stood_in:
            return
        self._stood_in.add(job)
        job = job._replace(wanted=job.wanted._replace(below=""))  # that may be the long log
        end = job.wanted.position
        if not (layer := self._folder.layer(job.name)):
            if end <= _STANDING_IN:  # a user's first lessons
                self._derive(job)
            return
        copies = layer.copies
        for some in self._lessons(job, Mixed(), max(end - _STANDING_IN, 0), end):
            copies = some.added_to(copies, [NO_EFFECT] * len(some.below))
        description, arrays = model_file.read(self._folder.path / job.name)
        upkeep.write(self._folder.path / job.name, description, arrays | copies._asdict())

    def _lessons(self, job: Job, mixed: Mixed, start: int, end: int) -> Iterator[Prepared]:
        settled = self._folder.layer(SETTLED) if job.wanted.below else None
        if job.wanted.below and not settled:
            raise StoreError(
                f"{self._folder.path / SETTLED} is damaged", "it will be derived again"
            )
        lessons = islice(in_order(self._store, job.user, mixed, start), end - start)
        for some, damage in self._preparer.in_batches(lessons, end - start > _QUICK // 2):
            self._skipped = damage or self._skipped
            if some and settled:
                yield some._replace(below=settled.log_odds(some.below, some.batch))
            elif some:
                yield some
