"""Bringing the record up to date with the server: what came, what went, and whose flags changed.

It only writes down facts, and the tasks that follow from them, one transaction at a time. So a
dropped connection or a kill at any point loses nothing, and the next look goes on from there.
"""

import time

from classifier.corpus.folders import Role
from milter.mailboxes.imap.record import FOLLOWED, FolderState, Record, Stay, Task
from milter.mailboxes.imap.server import INBOX, ImapFolder, Listed, Selected, Server
from milter.teaching import filing
from milter.teaching.filing import Flags, Mover

_DELETED = "\\deleted"
_DAY = 86400
_MOVE_SECONDS = 600  # after this, a move that we announced has not been made
_WATCHED = (Role.ORDINARY, Role.ARCHIVE, Role.JUNK, Role.TRASH, Role.SENT)


class Tracker:
    def __init__(self, server: Server, record: Record) -> None:
        self._server, self._record = server, record
        self.folders: list[ImapFolder] = []  # the inbox first, then Junk
        self._last_opened: dict[str, Selected] = {}
        self._born: set[str] = set()  # made by the user since we last listed them

    @property
    def junk(self) -> list[ImapFolder]:
        return [folder for folder in self.folders if folder.role is Role.JUNK]

    @property
    def others(self) -> list[ImapFolder]:
        return self.folders[1 + len(self.junk) :]

    def take_folders(self, folders: list[ImapFolder]) -> None:
        self.folders = [folder for folder in folders if folder.role in _WATCHED]
        roles = {folder.name: folder.role.value for folder in self.folders}
        known = self._record.folders()
        lost = [old for old in known.values() if roles.get(old.name) != old.role]
        with self._record.transaction():
            for old in lost:
                self._record.lose_folder(old)
        # After a rename, mail lies under a new name though nobody has moved it.
        self._born = roles.keys() - known.keys() if known and not lost else set()

    def glance(self, folder: ImapFolder, *, at_flags: bool = False) -> bool:
        """Looks if its status has changed, and says whether a message has left it."""
        known, status = self._record.folders().get(folder.name), self._server.status(folder.name)
        blind = at_flags and known is not None and not known.modseq
        return (blind or not known or known.status != status) and self.look(folder, status)

    def has_news(self, folder: ImapFolder) -> bool:
        """Opens it, so that the server reports all that happens from here on."""
        return self._server.open(folder.name) != self._last_opened.get(folder.name)

    def look(self, folder: ImapFolder, status: str = "") -> bool:
        """Says whether a message has left it."""
        opened = self._last_opened[folder.name] = self._server.open(folder.name)
        self._look_for_new(folder, opened)
        return self._look_for_changes(folder, opened, status)

    def look_for_new(self, folder: ImapFolder) -> None:
        """The quick way, for a folder of which the server has just brought news."""
        self._look_for_new(folder, self._server.enter(folder.name)._replace(next_uid=0))

    def _look_for_new(self, folder: ImapFolder, opened: Selected) -> None:
        known = self._record.folders().get(folder.name)
        if known is None and folder.name in self._born and opened.size <= FOLLOWED:
            known = FolderState(folder.name, folder.role.value, opened.validity, 1, 0, "", 0, False)
        if known is None or known.validity != opened.validity:
            self._start(folder, opened, known)
            return
        is_still = 0 < opened.next_uid <= known.next_uid
        uids = [] if is_still else self._server.since(known.next_uid)
        if uids or not known.looked:
            followed = uids if folder.name == INBOX else uids[-10 * FOLLOWED :]
            arrivals = list(self._server.listed(followed))
            with self._record.transaction():
                for listed in arrivals:
                    self._came(folder, listed)
                next_uid = max(uids, default=0) + 1
                self._record.save_folder(known._replace(next_uid=next_uid, looked=time.time()))

    def _look_for_changes(self, folder: ImapFolder, opened: Selected, status: str = "") -> bool:
        """In the folder that is open. Says whether a message has left it."""
        known = self._record.folders()[folder.name]
        unchanged = opened.modseq and opened.modseq == known.modseq
        stays = [] if unchanged and not status else self._record.present(folder.name)
        by_uid = {stay.uid: stay for stay in stays if stay.uid}
        there = set(self._server.since(min(by_uid))) if by_uid else set()
        asked = there & by_uid.keys()
        if asked and opened.modseq and known.modseq:
            asked &= set(self._server.changed(min(asked), known.modseq))
        flags = self._server.flags(sorted(asked))
        gone = [
            s for uid, s in by_uid.items() if uid not in there or _DELETED in flags.get(uid, ())
        ]
        if stays or known[4:6] != (opened.modseq, status):
            with self._record.transaction():
                for uid, now in flags.items():
                    if _DELETED not in now and " ".join(now) != by_uid[uid].flags:
                        self._flagged(by_uid[uid], now)
                for stay in gone:
                    self._went(stay)
                self._record.save_folder(known._replace(modseq=opened.modseq, status=status))
        return bool(gone)

    def close_moves(self) -> None:
        """After a look at Junk: our moves that were not seen there have gone on, or never came."""
        for announced in self._record.announced():
            stays = self._record.of(announced.key)
            sources = [stay for stay in stays if stay.id and stay.id < (announced.id or 0)]
            if any(stay.task == "file" and stay.went is None for stay in sources):
                continue
            left = any(stay.went and stay.went >= announced.came for stay in sources)
            if left and announced.role == Role.JUNK.value:
                with self._record.transaction():
                    self._went(announced)
            elif time.time() - announced.came > _MOVE_SECONDS:
                self._record.remove(announced)

    def _start(self, folder: ImapFolder, opened: Selected, known: FolderState | None) -> None:
        """Takes down what a folder holds, at first sight or under new UIDs. No move is inferred."""
        detailed = known or folder.name == INBOX or folder.role in (Role.JUNK, Role.SENT)
        uids = self._server.latest(opened, FOLLOWED if detailed else 1)
        listing = list(self._server.listed(uids)) if detailed else []
        now, has_more = time.time(), opened.size > len(listing)
        with self._record.transaction():
            earlier: dict[bytes, list[Stay]] = {}
            for stay in self._record.present(folder.name):
                earlier.setdefault(stay.key, []).append(stay)
            for uid, key, flags, delivered in listing:
                if earlier.get(key):
                    self._record.save(earlier[key].pop()._replace(uid=uid))
                    continue
                recent = known and (not known.has_more or delivered > known.looked - _DAY)
                if recent and not self._record.of(key):
                    self._came(folder, Listed(uid, key, flags, delivered))
                elif _DELETED not in flags:
                    task: Task = "note" if folder.role is Role.SENT else ""
                    old = Stay(None, folder.name, folder.role.value, uid, key, 0, None, "other")
                    self._record.save(old._replace(flags=" ".join(flags), task=task, settled=True))
            for stay in (stay for stays in earlier.values() for stay in stays):
                self._record.save(stay._replace(went=now, task=""))
            next_uid = max(uids, default=0) + 1
            self._record.save_folder(
                FolderState(
                    folder.name, folder.role.value, opened.validity, next_uid, 0, "", now, has_more
                )
            )

    def _came(self, folder: ImapFolder, listed: Listed) -> None:
        stays, flags = self._record.of(listed.key), " ".join(listed.flags)
        for stay in stays:
            if stay.folder == folder.name and stay.uid is None and stay.went is None:
                self._record.save(stay._replace(uid=listed.uid, flags=flags))
                return
        if _DELETED in listed.flags:
            return
        # A move keeps the date of delivery (RFC 3501, 6.4.7).
        is_old = listed.delivered < time.time() - _DAY and any(
            known.has_more and Role(known.role).wanted and listed.delivered < known.looked - _DAY
            for known in self._record.folders().values()
        )
        mover: Mover = "user" if stays or (is_old and folder.name != INBOX) else "other"
        task: Task = "weigh" if mover == "user" else ""
        if folder.role is Role.SENT:
            task = "note"
        elif mover == "other" and folder.role is Role.JUNK:
            task = "review"
        elif folder.name == INBOX and all(
            s.copy.role.wanted and s.came and not s.went for s in stays
        ):
            # A rule may have put a copy in another folder, or given it a label.
            fresh = not any(stay.folder == INBOX for stay in stays)
            if fresh and not stays and self._is_fetched_back(listed):
                mover, fresh = "user", False
            mover, task = ("other", "judge") if fresh else (mover, task)
        came = Stay(
            None, folder.name, folder.role.value, listed.uid, listed.key, time.time(), None, mover
        )
        self._record.save(came._replace(flags=flags, task=task, settled=folder.role is Role.SENT))
        has_read = mover == "other" and folder.name == INBOX and Flags.of(listed.flags).read
        if (
            has_read
            or task == "note"
            or (task == "weigh" and any(s.came < came.came - 5 for s in stays))
        ):
            self._record.notice()

    def _is_fetched_back(self, listed: Listed) -> bool:
        """Whether an arrival is old mail, from a folder whose old mail we have never seen."""
        known = self._record.folders()
        is_old = listed.delivered < known[INBOX].looked - _DAY
        return is_old and any(one.has_more for one in known.values() if one.name != INBOX)

    def _went(self, stay: Stay) -> None:
        self._record.save(stay._replace(went=time.time(), task=""))
        # A copy elsewhere may now turn out to have been a move.
        for other in self._record.of(stay.key):
            if other.went is None and other.mover == "user" and not other.task:
                self._record.save(other._replace(task="weigh"))

    def _flagged(self, stay: Stay, flags: list[str]) -> None:
        before, after, seen = stay.marks, Flags.of(flags), self._record.seen(stay.key)
        label = filing.of_keywords(before, after, stay.copy.role, seen.verdict if seen else None)
        stay = stay._replace(flags=" ".join(flags))
        if label:
            stay = stay._replace(task="teach ham" if label == "ham" else "teach spam")
        if after.read and not before.read:
            stay = stay._replace(noticed=None)
        self._record.save(stay)
        if after.read > before.read or after.handled > before.handled:
            self._record.notice()
