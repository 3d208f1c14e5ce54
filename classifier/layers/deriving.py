"""Bringing the layers' files up to date with the lessons.

Any number of processes may do it at once, and any may be killed. New lessons are added to a saved
learner; after any other change the layer is derived afresh, with the same result as if the log
had always been so. Work is done in short turns, so that a long log holds up nobody else's lesson.
A store or folder that cannot be used raises StoreError; a damaged store loses its layers.
"""

import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from classifier.errors import DataError, MissingInputError, StoreError
from classifier.layers import upkeep
from classifier.layers.batch import Batch
from classifier.layers.folder import Folder
from classifier.layers.learner import Learner
from classifier.layers.upkeep import SAVED, SETTLED, Job, Stamp
from classifier.lessons.database import DamagedStoreError
from classifier.lessons.opening import open_store
from classifier.models import model_file

_BATCH = 32
_TURN_SECONDS = 0.2
_QUICK = 1500  # lessons: so few are learned in one turn, and again rather than saved


@dataclass
class _Progress:
    name: str
    learner: Learner
    stamp: Stamp  # what it has learned
    saved: int  # the position of its copy on disk


class Deriver:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._store = open_store(folder.state)
        self._done: object = None  # the state of things when nothing was last left to do
        self._long: _Progress | None = None  # of one long log, for the next turn or refresh
        self._stood_in: set[Job] = set()
        self._damage: tuple[int, str] | None = None  # and the time of the store that has it
        self._skipped: StoreError | None = None

    def refresh(self) -> None:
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
        end = min(start + _QUICK, wanted.position)
        if end < wanted.position:
            self._long = progress
        elif end > _QUICK // 2 and (not self._long or self._long.name == job.name):
            self._long = progress  # bulk teaching is about to bring more
        try:
            for below, batch, is_spam in self._lessons(job, start, end):
                progress.learner.learn(below, batch, is_spam)
        except BaseException:
            self._long = None  # it is not known how far the learner got
            raise
        progress.stamp = wanted._replace(position=end)
        if end < wanted.position:
            return False
        learner, path = progress.learner, self._folder.path
        upkeep.publish(path, job, *learner.layer().contents(learner.used()))
        if end - progress.saved > _QUICK:
            description, arrays = learner.contents()
            upkeep.write(path / (job.name + SAVED), {**description, "stamp": wanted}, arrays)
            progress.saved = end
        return True

    def _resume(self, job: Job) -> _Progress:
        if self._long and self._long.name == job.name and self._long.stamp.leads_to(job.wanted):
            return self._long
        with suppress(DataError, MissingInputError):
            description, arrays = model_file.read(self._folder.path / (job.name + SAVED))
            if (stamp := Stamp(*description["stamp"])).leads_to(job.wanted):
                learner = Learner.restore(description, arrays)
                return _Progress(job.name, learner, stamp, stamp.position)
        return _Progress(job.name, Learner(), job.wanted._replace(position=0), 0)

    def _stand_in(self, job: Job) -> None:
        """While a long log is learned, the latest lessons count through a layer's memory alone."""
        if job.name == SETTLED or not job.has_news() or job in self._stood_in:
            return
        self._stood_in.add(job)
        job = job._replace(wanted=job.wanted._replace(below=""))  # that may be the long log
        end = job.wanted.position
        if not (layer := self._folder.layer(job.name)):
            if end <= _BATCH:  # a user's first lessons
                self._derive(job)
            return
        memory = layer.memory
        for _, batch, is_spam in self._lessons(job, max(end - _BATCH, 0), end):
            memory = memory.plus(batch.sketches, np.array(is_spam), np.ones(len(is_spam), bool))
        description, arrays = model_file.read(self._folder.path / job.name)
        upkeep.write(self._folder.path / job.name, description, arrays | memory._asdict())

    def _lessons(
        self, job: Job, start: int, end: int
    ) -> Iterator[tuple[list[float], Batch, list[bool]]]:
        """In batches, with their log odds from below the layer, and whether they are spam."""
        settled = self._folder.layer(SETTLED) if job.wanted.below else None
        if job.wanted.below and not settled:
            raise StoreError(
                f"{self._folder.path / SETTLED} is damaged", "it will be derived again"
            )
        lessons = islice(self._store.lessons(job.user, start), end - start)
        while some := list(islice(lessons, _BATCH)):
            messages, is_spam = [], []
            for lesson in some:
                try:
                    messages.append(lesson.message())
                    is_spam.append(lesson.label == "spam")
                except StoreError as error:
                    self._skipped = error
            if messages:
                below, batch = self._folder.base.for_layers(messages)
                yield settled.log_odds(below, batch) if settled else below, batch, is_spam
