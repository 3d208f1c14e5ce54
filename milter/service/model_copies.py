"""The daemon's own copies of model files.

A mapped file that someone writes over in place, as `cp` does, would give wrong scores or kill
the process. So the daemon maps a copy in its state folder, which all its processes share.
"""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from classifier import files, loading
from classifier.errors import HamwiseError, SettingsError, UsageError
from classifier.loading import SHIPPED
from classifier.models.model import Model
from classifier.private import hand_over, locked, make_folder
from milter.settings import Settings


def stamp(settings: Settings) -> list[str]:
    """Changes when a model file is replaced, rewritten, removed or given another mode."""
    found = []
    for path in (settings.model or SHIPPED, settings.topic_model):
        with suppress(OSError):
            found.append(_version(os.stat(path)))
    return found


@contextmanager
def loader(settings: Settings) -> Iterator[Callable[[str], Model]]:
    """Gives a call that loads a model from its copy. A failure becomes a SettingsError."""
    folder, copies = Path(settings.state, "model-copies"), dict[str, Path]()

    def load(name: str) -> Model:
        try:
            return loading.load(name, copies.get(name))
        except HamwiseError as error:
            key = "model" if name == settings.model else "topic_model"
            raise SettingsError(f"{key}: {error.cause}", error.remedy) from error

    with ExitStack() as stack:
        # A file that cannot be copied is loaded where it is, or else the loader says why not.
        with suppress(OSError):
            make_folder(folder)
            # So that all processes map the same copy, and none removes it from under another.
            stack.enter_context(locked(folder))
            stack.callback(_tidy, folder, copies.values())
            # The shipped model needs none: installers remove a file before they write another.
            for name in {settings.model, settings.topic_model} - {"", "none"}:
                copies[name] = _copy(name, folder)
        try:
            yield load
        except UsageError as error:  # it does not sort ham and spam
            raise SettingsError(f"model: {error.cause}", error.remedy) from error


def _copy(path: str, folder: Path) -> Path:
    with open(path, "rb") as file:
        status = os.fstat(file.fileno())
        copy = folder / f"{_version(status)}.copy"
        if not copy.exists():
            files.replace(copy, [file.read(status.st_size)], 0o600)
            with open(os.open(copy, os.O_RDONLY | os.O_NOFOLLOW), "rb") as made:
                hand_over(made.fileno(), folder)
    return copy


def _tidy(folder: Path, kept: Collection[Path]) -> None:
    """Whoever has mapped an older copy keeps it."""
    with suppress(OSError):
        for path in folder.glob("*.copy*"):
            if path not in kept:
                path.unlink()


def _version(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_size}-{status.st_ctime_ns}"
