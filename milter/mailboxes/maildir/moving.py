"""Moving one message into or out of Junk for its user, from any process, while the watcher runs.

The move is one rename, so the message is never in two places or in none. Its new name says that
hamwise made the move, and the watcher therefore learns nothing from it.
"""

import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from classifier.corpus.folders import Role
from classifier.errors import StoreError
from classifier.mail import verdicts
from classifier.mail.identity import identity as identity_of
from milter.mailboxes.maildir import homes, ledger, swap
from milter.mailboxes.maildir.disk import Disk, Later, Opened, Place, Unfit
from milter.mailboxes.maildir.folders import Folders
from milter.settings import Settings

_PAUSES = (0, 0.02, 0.2)  # before each try: a client or the watcher may have just renamed the file
_SEEN = """
SELECT name, stem FROM files JOIN folders ON folders.id = folder JOIN homes ON homes.id = home
WHERE identity = ? AND path = ? ORDER BY files.id
"""


class _Seen(NamedTuple):
    folder: str
    stem: str


def move(settings: Settings, user: str, identity: bytes, to_junk: bool) -> bool | None:
    """True if it was moved, False if it lay there already, None if no Maildir of the user has it.

    From Junk it goes to the inbox, or back to where an earlier call found it. Mail in Trash stays
    there. Raises OSError if the Maildir cannot be changed, and StoreError if the record is bad.
    """
    if settings.dry_run:
        return None
    name = settings.users().name(user)
    moved: list[bool] = []  # for each copy
    for home in homes.find(settings).values():
        # The one Maildir that teaches the site gets mail under any of its owner's addresses.
        if home.user not in (name, ""):
            continue
        for pause in _PAUSES:
            time.sleep(pause)
            if not (trail := _trail(settings.state, home.path, identity)):
                break
            with closing(Disk(home)) as disk, suppress(FileNotFoundError, Later):
                moved += _Move(disk, settings, identity, trail).make(to_junk)
                break
    return any(moved) if moved else None


def note(identity: bytes, *, to_junk: bool) -> str:
    """What `move` writes into a name. A client keeps the name in later moves."""
    return ("Hjunk" if to_junk else "Hback") + identity[:4].hex()


def _trail(state: str, path: str, identity: bytes) -> list[_Seen]:
    file = Path(state, ledger.FILE).absolute()
    if not file.exists():
        return []
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as db:
            rows = db.execute(_SEEN, (identity, os.fsencode(path))).fetchall()
    except sqlite3.Error as error:
        raise StoreError(f"{file}: {error}", "see whether the watcher is running") from error
    return [_Seen(*map(os.fsdecode, row)) for row in rows]


class _Move:
    def __init__(self, disk: Disk, settings: Settings, identity: bytes, trail: list[_Seen]) -> None:
        self.disk, self.settings, self.identity, self.trail = disk, settings, identity, trail
        self.folders = Folders(disk)
        for _ in self.folders.discover(settings):
            pass

    def make(self, to_junk: bool) -> list[bool]:
        """Whether each copy was moved. Raises Later if none is where it was last seen."""
        roles, found = self.folders.roles, []
        for place in self._candidates():
            with suppress(Unfit), self.disk.message(place, self.settings.max_message_bytes) as file:
                untagged = verdicts.untagged(file.raw, self.settings.subject_tag)
                if identity_of(untagged) == self.identity:
                    found.append((roles[place.folder] is Role.JUNK) != to_junk)
                    if found[-1]:
                        self._rename(file, to_junk)
        if not found and (role := roles.get(self.trail[-1].folder)) and _is_filed(role):
            raise Later
        return found

    def _candidates(self) -> list[Place]:
        uniques = tuple({seen.stem.partition(",")[0] for seen in self.trail})
        # The watcher may not yet have seen an earlier call's move.
        notes = [note(self.identity, to_junk=way) for way in (True, False)]
        folders = {seen.folder for seen in self.trail}
        folders |= {self.folders.inbox() or "", self.folders.for_spam(self.settings)}
        return [
            place
            for folder, role in self.folders.roles.items()
            if folder in folders and _is_filed(role)
            for place, _ in self.disk.files(folder)
            if place.file.startswith(uniques) or notes[0] in place.file or notes[1] in place.file
            if not place.name.deleted
        ]

    def _rename(self, message: Opened, to_junk: bool) -> None:
        source, disk = message.place, self.disk
        folder = self.folders.make_junk(self.settings) if to_junk else self._way_back(source)
        mark = note(self.identity, to_junk=to_junk)
        name = str(swap.name_for(disk, source, folder, message.raw, mark))
        with disk.directory(folder, source.part) as target:
            os.rename(source.file, name, src_dir_fd=message.directory, dst_dir_fd=target)
            os.fsync(target)
        disk.announce(source.folder)
        os.fsync(message.directory)

    def _way_back(self, source: Place) -> str:
        if note(self.identity, to_junk=True) in source.file:
            for seen in reversed(self.trail):
                if (role := self.folders.roles.get(seen.folder)) and role.wanted:
                    return seen.folder
        return self.folders.inbox() or ""


def _is_filed(role: Role) -> bool:
    return role.wanted or role is Role.JUNK
