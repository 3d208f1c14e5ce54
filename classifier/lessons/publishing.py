"""Bringing the digests up to date with the store. Any number of processes may do it at once.

A store or a folder that cannot be used raises StoreError, and leaves the digests as they were.
"""

import os
from collections.abc import Iterator
from contextlib import suppress

from classifier import files, private
from classifier.errors import StoreError
from classifier.lessons import digest, sightings
from classifier.lessons.change import GIVEN, KEY, SENT
from classifier.lessons.records import Records


class Publisher:
    def __init__(self, store: Records) -> None:
        self._store = store
        self._folder = store.database.path.with_name(digest.FOLDER)
        self._published: dict[str, int] = {}
        self._done: object = None  # the state of things when nothing was last left to do

    def publish(self) -> None:
        store_time, folder_time = (
            digest.changed(self._store.database.path),
            digest.changed(self._folder),
        )
        if not (store_time or folder_time):
            return
        if self._done == (store_time, self._store.versions(), folder_time):
            return
        try:
            private.make_folder(self._folder)
            with private.locked(self._folder):
                self._publish()
        except OSError as error:
            raise StoreError(
                f"cannot write to {self._folder}: {error.strerror}",
                "check the free space and the permissions of the state folder",
            ) from error

    def missing(self) -> Iterator[tuple[str, bytes]]:
        """For whoever may not write: each user's digest that the folder lacks."""
        for user, version in self._store.versions().items():
            if self._version_on_disk(user) != version:
                yield user, self._digest(user, version)

    def _publish(self) -> None:
        store_time, versions = digest.changed(self._store.database.path), self._store.versions()
        found = set(os.listdir(self._folder)) - {digest.CHECKED}
        for user, version in versions.items():
            name = digest.file_name(user)
            known = name in found and self._published.get(user) == version
            if not known and self._version_on_disk(user) != version:
                self._write(name, self._digest(user, version))
            found.discard(name)
        for name in found:
            (self._folder / name).unlink(missing_ok=True)
        checked = self._folder / digest.CHECKED
        private.make_file(checked)
        os.utime(checked, ns=(store_time, store_time), follow_symlinks=False)
        self._published, self._done = versions, (store_time, versions, digest.changed(self._folder))

    def _version_on_disk(self, user: str) -> int | None:
        with suppress(OSError), open(self._folder / digest.file_name(user), "rb", 0) as file:
            return digest.version_in(file.read(8))
        return None

    def _write(self, name: str, data: bytes) -> None:
        """Under another name at first, so that it never appears with the wrong owner."""
        draft = self._folder / "draft"
        files.replace(draft, [data], 0o600)
        with open(os.open(draft, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
            private.hand_over(file.fileno(), self._folder)
        draft.replace(self._folder / name)

    def _digest(self, user: str, version: int) -> bytes:
        store = self._store
        with store.database.reading() as db:
            rows = db.execute(
                "SELECT said, names FROM changes WHERE user = ? AND kind <= ? AND label NOT NULL",
                (user, SENT),
            ).fetchall()
        names = [row for row in rows if _is_whole(*row)]
        keys = [one.excerpt for one in store.records(user, f"kind = {KEY}") if one]
        if rows and rows[0][1] is None:  # format 1, until its first write
            keys.append(key := os.urandom(16))
            lessons = filter(None, store.records(user, f"kind = {GIVEN}"))
            names = [(one.said, sightings.packed(key, one.lesson().sightings())) for one in lessons]
        return digest.encode(version, keys, store.rules(user), store.threshold(user), names)


def _is_whole(said: object, names: object) -> bool:
    return type(said) is int and type(names) is bytes and not len(names) % sightings.WIDTH
