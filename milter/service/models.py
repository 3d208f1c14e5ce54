"""The daemon's own copies of model files.

A mapped file that someone writes over in place, as `cp` does, would give wrong scores or kill
the process. So the daemon maps a copy in its state folder, which all its processes share.
"""

import fcntl
import os
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from classifier import files
from classifier.errors import HamwiseError, SettingsError
from classifier.lessons.private import hand_over, make_folder
from classifier.model import SHIPPED
from milter.settings import Settings


def stamp(settings: Settings) -> list[str]:
    """Changes when a model file is replaced, rewritten, removed or given another mode."""
    found = []
    for path in (settings.model or SHIPPED, settings.topic_model):
        with suppress(OSError):
            found.append(_version(os.stat(path)))
    return found


@contextmanager
def copied(settings: Settings) -> Iterator[Settings]:
    """Settings that name the copies. A failure to load them becomes a SettingsError."""
    folder, copies = Path(settings.state, "model-copies"), dict[str, Any]()
    with ExitStack() as stack:
        # A file that cannot be copied is loaded where it is, or else the loader says why not.
        with suppress(OSError):
            stack.enter_context(_locked(folder))
            stack.callback(_tidy, folder, copies.values())
            for key in ("model", "topic_model"):
                # The shipped model needs none: installers remove a file before they write another.
                if getattr(settings, key) not in ("", "none"):
                    copies[key] = _copy(getattr(settings, key), folder)
        try:
            yield replace(settings, **copies)
        except HamwiseError as error:
            cause = str(error)
            for key, copy in copies.items():
                cause = cause.replace(copy, getattr(settings, key))
            topics = settings.topic_model and settings.topic_model in cause
            raise SettingsError(f"{'topic_model' if topics else 'model'}: {cause}") from error


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """So that all processes map the same copy, and none removes it from under another."""
    make_folder(folder)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _copy(path: str, folder: Path) -> str:
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        copy = folder / f"{_version(status)}.copy"
        if not copy.exists():
            files.replace(copy, [file.read(status.st_size)], 0o600)
            with open(os.open(copy, os.O_RDONLY | os.O_NOFOLLOW), "rb") as made:
                hand_over(made.fileno(), folder)
    return str(copy)


def _tidy(folder: Path, kept: Collection[str]) -> None:
    """Whoever has mapped an older copy keeps it."""
    with suppress(OSError):
        for path in folder.glob("*.copy*"):
            if str(path) not in kept:
                path.unlink()


def _version(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_size}-{status.st_ctime_ns}"
