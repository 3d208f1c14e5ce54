"""Files and folders in the state folder: for its owner alone, even when root makes them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from classifier.files import sync_folder


def make_folder(folder: Path) -> None:
    """Creates it and its parents, where they are missing."""
    if not folder.is_dir():
        make_folder(folder.parent)
        with suppress(FileExistsError):
            folder.mkdir(0o700)
            _settle(os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW), folder.parent)


def make_file(path: Path) -> None:
    """Creates it empty, unless it exists."""
    make_folder(path.parent)
    with suppress(FileExistsError):
        _settle(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), path.parent)


def hand_over(descriptor: int, folder: Path) -> None:
    """Gives what root has just created in `folder` to the folder's owner."""
    if os.geteuid() == 0 and (owner := folder.stat()).st_uid != 0:
        os.fchown(descriptor, owner.st_uid, owner.st_gid)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for the sole use of a file or folder."""
    # No link is followed: root may be working in the folder of another account.
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a forked child may hold the descriptor too
        os.close(descriptor)


def _settle(descriptor: int, folder: Path) -> None:
    try:
        hand_over(descriptor, folder)
    finally:
        os.close(descriptor)
    sync_folder(folder)
