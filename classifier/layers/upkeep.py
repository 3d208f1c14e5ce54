"""Which layers are out of date, and writing and removing their files, under one lock.

Everything here raises OSError if the folder cannot be written.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from classifier import private
from classifier.layers.folder import CHECKED, Folder, file_name
from classifier.lessons.records import Head
from classifier.models import model_file
from classifier.models.model_file import Arrays, Description

SETTLED = "settled"  # the site layer that the users' layers are derived on
SAVED = ".learner"
_BASES_KEPT = 3


class Stamp(NamedTuple):
    """What a layer is derived from."""

    position: int
    rewrites: int
    below: str  # names the settled site layer

    def leads_to(self, other: "Stamp") -> bool:
        return self[1:] == other[1:] and self.position <= other.position

    def file(self, name: str) -> str:
        return f"{name}.{self.position}.{self.rewrites}.{self.below}"


class Job(NamedTuple):
    name: str
    user: str
    wanted: Stamp
    found: Stamp | None

    def has_news(self) -> bool:
        """False if only the site layer below it has changed."""
        return not self.found or self.found[:2] != self.wanted[:2]


@contextmanager
def locked(folder: Folder) -> Iterator[None]:
    private.make_folder(Path(folder.root))
    with private.locked(Path(folder.root)):
        if folder.path.is_symlink():
            folder.path.unlink()
        private.make_folder(folder.path)
        yield


def plan(path: Path, heads: dict[str, Head]) -> list[Job]:
    """Clears away what is no longer wanted, and lists what is missing, the most urgent first."""
    found, below = _stamps(path), ""
    jobs = []
    if (site := heads.get("")) and len(heads) > 1:
        # A user's layer must allow for the site's, but cannot be derived again for each of the
        # site's lessons. So it builds on the first 1, 2, 3, 4, 6, 8, 12, 16... of them.
        spare_bits = max(0, site.position.bit_length() - 2)
        position = site.position >> spare_bits << spare_bits
        jobs.append(Job(SETTLED, "", Stamp(position, site.rewrites, ""), found.get(SETTLED)))
        below = f"{position}-{site.rewrites}"
    for user, head in heads.items():
        name = file_name(user)
        jobs.append(Job(name, user, Stamp(*head, below if user else ""), found.get(name)))
    _tidy(path, found, {job.name: job.wanted for job in jobs})
    return sorted((job for job in jobs if job.found != job.wanted), key=_urgency)


def publish(path: Path, job: Job, description: Description, arrays: Arrays) -> None:
    """The stamp is absent meanwhile, so that a crash cannot leave it beside another layer."""
    if job.found:
        (path / job.found.file(job.name)).unlink(missing_ok=True)
    write(path / job.name, description, arrays)
    private.make_file(path / job.wanted.file(job.name))


def write(path: Path, description: Description, arrays: Arrays) -> None:
    """Under another name at first, so that it never appears with the wrong owner."""
    draft = path.with_name("draft")
    model_file.write(draft, description, arrays, 0o600)
    with open(os.open(draft, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        private.hand_over(file.fileno(), path.parent)
    draft.replace(path)


def mark_checked(path: Path, store_time: int) -> None:
    private.make_file(path / CHECKED)
    os.utime(path / CHECKED, ns=(store_time, store_time), follow_symlinks=False)


def _urgency(job: Job) -> tuple[bool, bool, bool, int]:
    """The site's first. Then new lessons before a changed site, and small jobs before large."""
    found, wanted = job.found, job.wanted
    done = found.position if found and found.leads_to(wanted) else 0
    return bool(job.user), job.name == SETTLED, not job.has_news(), wanted.position - done


def _stamps(path: Path) -> dict[str, Stamp]:
    """Of each layer that has both its file and its stamp."""
    files, stamps = set(os.listdir(path)), {}
    for file in files:
        name, *parts = file.split(".")
        if len(parts) == len(Stamp._fields) and name in files:
            position, rewrites, below = parts
            with suppress(ValueError):
                stamps[name] = Stamp(int(position), int(rewrites), below)
    return stamps


def _tidy(ours: Path, found: dict[str, Stamp], wanted: dict[str, Stamp]) -> None:
    """Removes half-written files, old bases, and all that stems from forgotten lessons."""
    others = [path for path in ours.parent.iterdir() if path != ours and not path.is_symlink()]
    others.sort(key=lambda path: path.stat().st_mtime, reverse=True)
    for path in others[_BASES_KEPT - 1 :]:
        shutil.rmtree(path, ignore_errors=True)
    for path in ours, *filter(Path.is_dir, others[: _BASES_KEPT - 1]):
        kept = {CHECKED}
        for name, stamp in (found if path == ours else _stamps(path)).items():
            if name in wanted and stamp.leads_to(wanted[name]):
                kept |= {name, stamp.file(name), name + SAVED}
            elif name in wanted and path == ours:  # it goes on scoring until it has a successor
                kept |= {name, stamp.file(name)}
        for name in set(os.listdir(path)) - kept:
            (path / name).unlink(missing_ok=True)
