"""The files that hold the layers, and a bounded cache of them for scoring.

    STATE/layers/BASE/NAME            the layer
    STATE/layers/BASE/NAME.STAMP      empty: its name says what the layer was derived from
    STATE/layers/BASE/NAME.learner    for a long log: how to go on from a recent lesson

All of them can be derived again. A layer that cannot be read counts as absent.
"""

import os
import threading
from contextlib import suppress
from functools import cached_property, lru_cache
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from classifier.errors import DataError, MissingInputError
from classifier.layers.base import Base
from classifier.models import model_file

if TYPE_CHECKING:
    from classifier.layers.layer import Layer

FORMAT = 11  # raise it with any change to how layers are derived or stored
CHECKED = "checked"  # an empty file that has the store's time as of the last full refresh
_MAX_OPEN = 64  # each mapped file holds a descriptor


@lru_cache(maxsize=4096)
def file_name(user: str) -> str:
    """A user's name may be anything, so it never goes into a path."""
    return blake2b(user.encode(errors="surrogatepass"), digest_size=16).hexdigest()


class _Mapped(NamedTuple):
    version: tuple[int, int]
    size: int
    layer: "Layer | None"


class Folder:
    """Threads may share it."""

    def __init__(self, state: str, base: Base, cache_mb: int, root: str, read_only: bool) -> None:
        self.state = state
        self.base = base
        self.root = root
        self.read_only = read_only
        self._room = cache_mb * 1024 * 1024
        self._mapped: dict[str, _Mapped] = {}  # least recently used first
        self._lock = threading.Lock()

    @cached_property
    def path(self) -> Path:
        """Each base has its own, so a command with another model cannot disturb the daemon."""
        return Path(self.root, f"{FORMAT}-{self.base.fingerprint:08x}")

    def layers(self, user: str) -> list[tuple[str, "Layer"]]:
        """Those that exist, lowest first, with what an explanation calls them."""
        if not (self._mapped or self.exists()):
            return []
        owners = [("site", ""), ("user", user)] if user else [("site", "")]
        return [(kind, layer) for kind, name in owners if (layer := self.layer(file_name(name)))]

    def layer(self, name: str) -> "Layer | None":
        """As it is on disk now, whichever process wrote it."""
        with self._lock:
            mapped, path = self._mapped.pop(name, None), f"{self.path}/{name}"
            if not (mapped or _exists(path)):
                return None
            try:
                found = os.stat(path)
            except OSError:
                return None
            version = found.st_ino, found.st_mtime_ns
            if not mapped or mapped.version != version:
                mapped = _Mapped(version, found.st_size, self._read(name))
                self._make_room(mapped.size)
            if mapped.layer:
                self._mapped[name] = mapped
            return mapped.layer

    def is_behind(self) -> bool:
        """Whether the store was written since the last refresh. It opens no file."""
        taught = self.store_time()
        return (bool(taught) or self.exists()) and taught != _time(self.path / CHECKED)

    def exists(self) -> bool:
        return _exists(self.root)

    def time(self) -> int:
        return _time(self.path)

    def store_time(self) -> int:
        return _time(Path(self.state, "lessons.db"))

    def _read(self, name: str) -> "Layer | None":
        from classifier.layers.layer import Layer  # with no lessons, start-up does not pay for it

        try:
            return Layer.restore(*model_file.read(self.path / name))
        except (DataError, KeyError, TypeError):
            # So that the next refresh derives it again.
            for damaged in () if self.read_only else (name, CHECKED):
                with suppress(OSError):
                    (self.path / damaged).unlink()
        except MissingInputError:
            pass
        return None

    def _make_room(self, size: int) -> None:
        size += sum(mapped.size for mapped in self._mapped.values())
        while self._mapped and (size > self._room or len(self._mapped) >= _MAX_OPEN):
            size -= self._mapped.pop(next(iter(self._mapped))).size


def _exists(path: str) -> bool:
    return os.access(path, os.F_OK, effective_ids=True)  # a failed stat costs far more


def _time(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return 0
