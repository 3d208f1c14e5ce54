"""The layers of one state folder for one model: reading them, and keeping them up to date."""

import os
import threading
from typing import TYPE_CHECKING

from classifier.layers.base import Base
from classifier.layers.folder import Folder

if TYPE_CHECKING:
    from classifier.layers.deriving import Deriver
    from classifier.layers.layer import Layer


class Learned:
    """If it is `read_only`, layers that the state folder lacks are derived in a temporary one."""

    def __init__(self, state: str, base: Base, cache_mb: int, read_only: bool) -> None:
        self._folder = Folder(state, base, cache_mb, os.path.join(state, "layers"), read_only)
        self._cache_mb = cache_mb
        self._deriver: Deriver | None = None
        self._starting = threading.Lock()

    def layers(self, user: str) -> list[tuple[str, "Layer"]]:
        return self._folder.layers(user)

    def is_behind(self) -> bool:
        return self._folder.is_behind()

    def refresh(self, jobs: int = 1) -> None:
        """With several `jobs` it forks for a long log, which a process with threads must not."""
        from classifier.layers.deriving import Deriver  # the pipe filter seldom needs SQLite

        with self._starting:
            if self._folder.read_only:
                self._folder = self._temporary_copy(self._folder)
            self._deriver = self._deriver or Deriver(self._folder)
        self._deriver.refresh(jobs)

    def _temporary_copy(self, live: Folder) -> Folder:
        import shutil  # these too are slow to import
        import tempfile

        self._temporary = tempfile.TemporaryDirectory(prefix="hamwise-")
        copy = Folder(live.state, live.base, self._cache_mb, self._temporary.name, False)
        try:
            shutil.copytree(live.path, copy.path)
        except OSError:  # there are none, or the daemon is replacing them
            shutil.rmtree(copy.path, ignore_errors=True)
        return copy
