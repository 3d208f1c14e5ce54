"""Bringing the layers' files up to date with the lessons.

Any number of processes may do it at once, and any may be killed. New lessons are added to the
saved learner; after any other change the layer is derived afresh, with the same result as if
the log had always been so. A store or folder that cannot be used raises StoreError.
"""

import fcntl
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from classifier import model_file
from classifier.errors import DataError, MissingInputError, StoreError
from classifier.layers.copies import sketch
from classifier.layers.folder import CHECKED, Folder, file_name
from classifier.layers.learner import Learner
from classifier.lessons import private
from classifier.lessons.store import Head, open_store
from classifier.model_file import Arrays, Description

_SETTLED = "settled"
_BATCH = 64
_SAVED_FROM = 500  # fewer lessons are quickly learned again, so their learner is not kept
_TURN_SECONDS = 0.2  # then new lessons, and other processes, get their turn
_BASES_KEPT = 3


class _Stamp(NamedTuple):
    """What a layer is derived from."""

    position: int
    rewrites: int
    below: str  # the settled site layer that a user's layer corrects

    def file(self, name: str) -> str:
        return f"{name}.{self.position}.{self.rewrites}.{self.below}"


class _Job(NamedTuple):
    name: str
    user: str
    wanted: _Stamp
    found: _Stamp | None


class Deriver:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._store = open_store(folder.state)
        self._done: object = None  # the state of things when nothing was last left to do
        self._skipped: StoreError | None = None

    def refresh(self) -> None:
        try:
            while not self._turn():
                pass
        except OSError as error:
            raise StoreError(
                f"cannot write to {self._folder.root}: {error.strerror}; "
                "check the free space and the permissions of the state folder"
            ) from error
        skipped, self._skipped = self._skipped, None
        if skipped:
            raise skipped

    def _turn(self) -> bool:
        """Works for a short while, and returns whether all is done."""
        folder = self._folder
        if not (folder.store_time() or os.path.isdir(folder.root)):
            return True
        if self._done == self._state():
            return True
        private.make_folder(Path(folder.root))
        with _locked(folder.root):
            private.make_folder(folder.path)
            store_time, heads = folder.store_time(), self._store.heads()
            wanted = _wanted(heads)
            self._tidy(wanted)
            deadline = time.monotonic() + _TURN_SECONDS
            for job in self._jobs(wanted):
                self._derive(job)
                if time.monotonic() > deadline:
                    return False
            private.make_file(folder.path / CHECKED)
            os.utime(folder.path / CHECKED, ns=(store_time, store_time), follow_symlinks=False)
            self._done = store_time, heads, folder.path.stat().st_mtime_ns
        return True

    def _state(self) -> object:
        path = self._folder.path
        return (
            self._folder.store_time(),
            self._store.heads(),
            path.exists() and path.stat().st_mtime_ns,
        )

    def _jobs(self, wanted: dict[str, tuple[str, _Stamp]]) -> list[_Job]:
        """The site's first. Users with new lessons come before those whose site has changed."""
        found = _stamps(self._folder.path)
        jobs = [_Job(name, user, stamp, found.get(name)) for name, (user, stamp) in wanted.items()]
        jobs = [job for job in jobs if job.found != job.wanted]
        return sorted(jobs, key=_urgency)

    def _tidy(self, wanted: dict[str, tuple[str, _Stamp]]) -> None:
        """Removes half-written files, old bases, and all that stems from forgotten lessons."""
        ours = self._folder.path
        others = [path for path in ours.parent.iterdir() if path != ours and not path.is_symlink()]
        others.sort(key=lambda path: path.stat().st_mtime, reverse=True)
        for path in others[_BASES_KEPT - 1 :]:
            shutil.rmtree(path, ignore_errors=True)
        for path in ours, *filter(Path.is_dir, others[: _BASES_KEPT - 1]):
            kept = {CHECKED}
            for name, stamp in _stamps(path).items():
                # Our own layers go on scoring until their successors are ready.
                if name in wanted and (path == ours or stamp.rewrites == wanted[name][1].rewrites):
                    kept |= {name, stamp.file(name)}
            for name in set(os.listdir(path)) - kept:
                (path / name).unlink(missing_ok=True)

    def _derive(self, job: _Job) -> None:
        path, base = self._folder.path, self._folder.base
        learner, start = self._resume(job)
        settled = self._folder.layer(_SETTLED) if job.wanted.below else None
        if job.wanted.below and not settled:
            raise StoreError(f"{path / _SETTLED} could not be read; it will be derived again")
        lessons = islice(self._store.lessons(job.user, start), job.wanted.position - start)
        while batch := list(islice(lessons, _BATCH)):
            messages, labels = [], []
            for lesson in batch:
                try:
                    messages.append(lesson.message())
                    labels.append(lesson.label == "spam")
                except StoreError as error:
                    self._skipped = error
            if messages:
                features = base.features(messages)
                below, sketches = base.log_odds(messages, None, features), sketch(features)
                if settled:
                    below = settled.log_odds(below, features, sketches)
                learner.learn(below, features, sketches, np.array(labels))
        if job.found:
            (path / job.found.file(job.name)).unlink(missing_ok=True)
        _write(path / job.name, *learner.layer().contents(learner.used()))
        if job.wanted.position < _SAVED_FROM:
            private.make_file(path / job.wanted.file(job.name))
        else:
            _write(path / job.wanted.file(job.name), *learner.contents())

    def _resume(self, job: _Job) -> tuple[Learner, int]:
        """A learner, and how many of the lessons it has had."""
        found, wanted = job.found, job.wanted
        if found and found[1:] == wanted[1:] and found.position < wanted.position:
            with suppress(DataError, MissingInputError):
                saved = model_file.read(self._folder.path / found.file(job.name))
                return Learner.restore(*saved), found.position
        return Learner(), 0


def _wanted(heads: dict[str, Head]) -> dict[str, tuple[str, _Stamp]]:
    """The user and stamp of each layer, by the name of its file."""
    wanted, below = {}, ""
    if (site := heads.get("")) and len(heads) > 1:
        # A user's layer must allow for the site's, but cannot be derived again for each of the
        # site's lessons. So it builds on the first 1, 2, 3, 4, 6, 8, 12, 16... of them.
        spare_bits = max(0, site.position.bit_length() - 2)
        position = site.position >> spare_bits << spare_bits
        wanted[_SETTLED] = "", _Stamp(position, site.rewrites, "")
        below = f"{position}-{site.rewrites}"
    for user, head in heads.items():
        wanted[file_name(user)] = user, _Stamp(*head, below if user else "")
    return wanted


def _urgency(job: _Job) -> tuple[bool, bool, bool, int]:
    same_lessons = job.found is not None and job.found[:2] == job.wanted[:2]
    return bool(job.user), job.name == _SETTLED, same_lessons, job.wanted.position


def _stamps(folder: Path) -> dict[str, _Stamp]:
    """Of each layer that has both its files."""
    files, stamps = set(os.listdir(folder)), {}
    for file in files:
        with suppress(ValueError):
            name, position, rewrites, below = file.split(".")
            if name in files:
                stamps[name] = _Stamp(int(position), int(rewrites), below)
    return stamps


def _write(path: Path, description: Description, arrays: Arrays) -> None:
    """Under another name at first, so that it never appears with the wrong owner."""
    draft = path.with_name("draft")
    model_file.write(draft, description, arrays, 0o600)
    with open(os.open(draft, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        private.hand_over(file.fileno(), path.parent)
    draft.replace(path)


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    # No link is followed: root may be working in the folder of another account.
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may hold the descriptor too
        os.close(descriptor)
