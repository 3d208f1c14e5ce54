"""The folders of one Maildir: which there are, what each is for, and their inotify watches.

Trash, Drafts and Sent are left out: nothing that is put there says anything about spam.
"""

import errno
import os
from collections.abc import Iterator

from classifier.corpus.folders import Role, role
from classifier.corpus.maildirs import is_inbox
from milter.mailboxes.maildir.disk import PARTS, Disk, through
from milter.mailboxes.maildir.events import Events, Watch
from milter.settings import Settings

SYSCTLS = {
    errno.ENOSPC: "fs.inotify.max_user_watches",
    errno.EMFILE: "fs.inotify.max_user_instances",
}


class Folders:
    def __init__(self, disk: Disk, events: Events) -> None:
        self.junk: dict[str, bool] = {}  # for each folder that counts: inboxes first, Junk last
        self.limit = ""  # the sysctl that keeps some of them from being watched
        self._nested = False
        self._disk = disk
        self._events = events
        self._watches: dict[tuple[str, str, int], Watch] = {}

    def discover(self, settings: Settings) -> Iterator[None]:
        """Yields after each directory."""
        found, wanted = {}, set()
        self.limit = ""
        for path, is_folder in self._disk.walk():
            purpose = role(path, settings.junk_folders, settings.trash_folders)
            counts = is_folder and purpose in (Role.ORDINARY, Role.JUNK)
            if counts:
                found[path] = purpose is Role.JUNK
            if counts or not is_folder:
                wanted |= {self._watch(path, part) for part in (PARTS if counts else ("",))}
            self._nested |= is_folder and path[:1] not in ("", ".")
            yield
        for key in self._watches.keys() - wanted:
            self._events.remove(self._watches.pop(key))
        order = sorted(found, key=lambda folder: (not is_inbox(folder), found[folder], folder))
        self.junk = {folder: found[folder] for folder in order}

    def for_spam(self, settings: Settings) -> str:
        """The Junk folder to file into, which may have to be made."""
        configured = settings.junk_folders[:1]
        candidates = [
            folder
            for folder, junk in self.junk.items()
            if junk and not self._is_below_junk(folder, settings)
        ]
        if configured:
            candidates = [f for f in candidates if self._is_named(f, configured[0])]
        if candidates:
            return min(candidates, key=lambda name: (not name.lower().endswith("junk"), name))
        name = configured[0] if configured else "Junk"
        levels = [level for level in name.replace(".", "/").split("/") if level]
        nested = self._nested or name.endswith("/")
        return "/".join(levels) if nested else "." + ".".join(levels)

    def close(self) -> None:
        for watch in self._watches.values():
            self._events.remove(watch)

    @staticmethod
    def _is_named(folder: str, name: str) -> bool:
        # As a name for Trash it shows whether it matches, whatever the usual Junk names are.
        return role(folder, trash=[name]) is Role.TRASH

    @staticmethod
    def _is_below_junk(folder: str, settings: Settings) -> bool:
        parent = folder[: max(folder.rfind("."), folder.rfind("/"), 0)]
        return role(parent, settings.junk_folders) is Role.JUNK

    def _watch(self, folder: str, part: str) -> tuple[str, str, int]:
        try:
            with self._disk.directory(folder, part) as descriptor:
                key = folder, part, os.fstat(descriptor).st_ino
                old = self._watches.get(key)
                if not (old and old.alive):
                    watch = Watch(self._events, self._disk.path, folder, part, is_inbox(folder))
                    self._events.add(watch, through(descriptor))
                    self._watches[key] = watch
                    if old:
                        self._events.remove(old)
                return key
        except OSError as error:
            self.limit = SYSCTLS.get(error.errno or 0, self.limit)
            return folder, part, 0
