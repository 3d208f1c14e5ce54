"""Writing a file so that a crash leaves the old one or the new one, never a part."""

import os
from collections.abc import Iterable
from pathlib import Path

from classifier.errors import MissingInputError


def replace(path: Path, chunks: Iterable[bytes | memoryview], mode: int = 0o644) -> None:
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def save(path: Path, chunks: Iterable[bytes | memoryview], mode: int = 0o644) -> None:
    """For a path that the user named: a link stays a link, and a pipe or device is written to."""
    if path.is_relative_to("/dev/fd") or path == Path("/dev/stdout") or _is_special(path):
        with path.open("wb") as file:
            file.writelines(chunks)
    elif path.is_dir() or not path.parent.is_dir():
        raise MissingInputError(f"cannot write {path}: name a file in a folder that exists")
    else:
        replace(path.resolve(), chunks, mode)


def _is_special(path: Path) -> bool:
    return path.is_fifo() or path.is_char_device()


def sync_folder(folder: Path) -> None:
    """A new name is durable only once its folder is."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
