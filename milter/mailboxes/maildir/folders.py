"""The folders of one Maildir: which there are, what each is for, and their inotify watches.

Drafts and views such as All Mail are left out: nothing that turns up there is anybody's word.
"""

import errno
import os
from collections.abc import Iterator
from contextlib import suppress

from classifier.corpus.folders import Role, is_within, role
from classifier.corpus.maildirs import is_inbox
from milter.mailboxes.maildir.disk import PARTS, Disk, birth, through
from milter.mailboxes.maildir.events import Events, Watch
from milter.settings import Settings

SYSCTLS = {
    errno.ENOSPC: "fs.inotify.max_user_watches",
    errno.EMFILE: "fs.inotify.max_user_instances",
}
_LEFT_OUT = (Role.DRAFTS, Role.ALL_MAIL, Role.VIEW)


class Folders:
    def __init__(self, disk: Disk, events: Events | None = None) -> None:
        """Without `events`, nothing is watched."""
        self.roles: dict[str, Role] = {}  # for each folder that counts: inboxes first, Junk last
        self.births: dict[str, str] = {}  # by which a folder is known under a new name
        self.limit = ""  # the sysctl that keeps some of them from being watched
        self._nested = False
        self._disk = disk
        self._events = events
        self._watches: dict[tuple[str, str, int], Watch] = {}

    def discover(self, settings: Settings) -> Iterator[None]:
        """Yields after each directory."""
        found, births, wanted = {}, {}, set()
        self.limit = ""
        for path, is_folder in self._disk.walk():
            purpose = role(path, settings.junk_folders, settings.trash_folders)
            counts = is_folder and purpose not in _LEFT_OUT
            if counts:
                found[path] = purpose
                with suppress(OSError), self._disk.directory(path) as descriptor:
                    births[path] = birth(descriptor)
            if self._events and (counts or not is_folder):
                wanted |= {self._watch(self._events, path, p) for p in (PARTS if counts else ("",))}
            self._nested |= is_folder and path[:1] not in ("", ".")
            yield
        for key in self._watches.keys() - wanted:
            watch = self._watches.pop(key)
            watch.events.remove(watch)
        order = sorted(found, key=lambda name: (not is_inbox(name), found[name] is Role.JUNK, name))
        self.roles = {folder: found[folder] for folder in order}
        self.births = births

    def inbox(self) -> str | None:
        return next(filter(is_inbox, self.roles), None)

    def for_spam(self, settings: Settings) -> str:
        """The Junk folder to file into, which may have to be made."""
        configured = settings.junk_folders[:1]
        candidates = [
            folder
            for folder, purpose in self.roles.items()
            if purpose is Role.JUNK and not self._is_below_junk(folder, settings)
        ]
        if configured:
            candidates = [f for f in candidates if is_within(f, configured[0])]
        if candidates:
            return min(candidates, key=lambda name: (not name.lower().endswith("junk"), name))
        name = configured[0] if configured else "Junk"
        levels = [level for level in name.replace(".", "/").split("/") if level]
        nested = self._nested or name.endswith("/")
        return "/".join(levels) if nested else "." + ".".join(levels)

    def make_junk(self, settings: Settings) -> str:
        """The same, ready for mail. Raises OSError if it is a link or cannot be written."""
        folder = self.for_spam(settings)
        self._disk.create(folder)
        for part in ("tmp", *PARTS):
            with self._disk.directory(folder, part):
                pass
        return folder

    def close(self) -> None:
        for watch in self._watches.values():
            watch.events.remove(watch)

    @staticmethod
    def _is_below_junk(folder: str, settings: Settings) -> bool:
        parent = folder[: max(folder.rfind("."), folder.rfind("/"), 0)]
        return role(parent, settings.junk_folders) is Role.JUNK

    def _watch(self, events: Events, folder: str, part: str) -> tuple[str, str, int]:
        try:
            with self._disk.directory(folder, part) as descriptor:
                key = folder, part, os.fstat(descriptor).st_ino
                old = self._watches.get(key)
                if not (old and old.alive):
                    watch = Watch(events, self._disk.path, folder, part, is_inbox(folder))
                    events.add(watch, through(descriptor))
                    self._watches[key] = watch
                    if old:
                        events.remove(old)
                return key
        except OSError as error:
            self.limit = SYSCTLS.get(error.errno or 0, self.limit)
            return folder, part, 0
