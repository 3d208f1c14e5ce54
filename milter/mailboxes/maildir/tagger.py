"""Judging a delivered message for its user, tagging it, and filing it in Junk or the inbox."""

import logging
import re
from pathlib import Path

from classifier.corpus.folders import Role
from classifier.mail import head, verdicts
from classifier.text import printable
from milter.filtering import seal, tagging
from milter.filtering.screening import Screened
from milter.mailboxes.maildir import swap
from milter.mailboxes.maildir.disk import Later, Opened, Place
from milter.mailboxes.maildir.mailbox import AFTER_FAILURE, SOON, Mailbox
from milter.mailboxes.maildir.record import KnownFolder, Sighting

log = logging.getLogger(__name__)

# From config/sieve/hamwise-before.sieve. Every door removes such a header from a sender's mail.
_SIEVED = re.compile(rb"(?im)^X-Hamwise-Filing:[ \t]*sieve")


def tag(box: Mailbox, place: Place) -> None:
    """Does nothing unless the message is due."""
    if (sighting := box.record.at(place)) and sighting.due and not sighting.gone:
        with box.attempt(place), box.open(place) as message:
            if swap.may_be_moving(box.disk, message, box.folders.roles):
                raise Later
            _Tagging(box, message, sighting).run()


class _Tagging:
    def __init__(self, box: Mailbox, message: Opened, sighting: Sighting) -> None:
        self.box, self.message, self.sighting = box, message, sighting
        self.place, self.raw = message.place, message.raw
        self.key, self.identity = sighting.key or b"", sighting.identity or b""
        if not self.identity:
            self.key, self.identity = box.known(self.raw)
        self.sealed = box.screener.sealed(self.raw, box.home.user)
        self.screened: Screened | None = None

    def run(self) -> None:
        box, sealed = self.box, self.sealed
        if box.record.is_swapping(self.key):
            raise Later
        box.record.update(self.sighting, key=self.key, identity=self.identity)
        if self._is_decided():
            self._leave()
            return
        shown = self.place.part == "cur" and self.message.status.st_mtime < box.record.since
        if sealed and (sealed.personal or shown):
            self._file(sealed.verdict, None)
            return
        user, name = box.home.user, self.place.file
        self.screened = box.screener.judge(self.raw, [user], door="watcher", id=name)
        outcome = self.screened.outcome
        if outcome.action == "defer":
            self._report("defer")
            box.retry(AFTER_FAILURE)
        elif self.sighting.role is Role.JUNK and not sealed:
            self._leave()  # another filter's verdict is the user's to overrule
            self._report("provider")
        elif sealed and (not outcome.verdict or outcome.verdict.verdict == sealed.verdict):
            self._file(sealed.verdict, None)
        else:
            verdict = outcome.verdict.verdict if outcome.verdict else "unscored"
            self._file(verdict, tagging.tag(self.raw, outcome))

    def _is_decided(self) -> bool:
        last = self.box.record.trail(self.key, self.place)[-1]
        if last.id > self.sighting.id and last.role is Role.JUNK and not last.tagged:
            return True  # the user has copied it there, and the client is about to delete this file
        # It was filtered under a seal key that is lost, as when lessons are restored on a new host.
        mark = verdicts.mark(self.raw)
        if self.sealed or not mark or not mark.seal:
            return False
        key = Path(self.box.screener.settings.state, seal.KEY_FILE)
        return key.exists() and self.message.status.st_mtime < key.stat().st_mtime

    def _file(self, verdict: str, content: bytes | None) -> None:
        box, place = self.box, self.place
        folder = self._folder_for(verdict)
        if box.dry_run:
            steps = [f"tag it as {verdict}"] * (content is not None)
            steps += [f"move it to {printable(folder or 'INBOX')}"] * (folder != place.folder)
            if steps:
                log.info("%s: would %s", box.shown(place), " and ".join(steps))
            folder = place.folder
        if box.dry_run or (content is None and folder == place.folder):
            self._leave()
        else:
            try:
                swap.replace(box.disk, box.record, self.message, self.key, folder, content)
            except swap.Linked:
                box.retry(SOON, place.folder)  # a rescan sees whether that has left a double
            box.complaint = ""
        junked = box.folders.roles[folder] is Role.JUNK
        if junked and not self.screened and not box.dry_run:
            box.screener.filed(box.home.user, self.identity, "junk")
        self._report("junk" if junked else "deliver")

    def _folder_for(self, verdict: str) -> str:
        box, here = self.box, self.place.folder
        # Whoever has read a message and left it has decided where it belongs.
        if not box.screener.settings.move_spam or self.place.name.read:
            return here
        if self.sighting.role is Role.JUNK:  # Sieve went by a verdict that was not this user's
            inbox = box.folders.inbox()
            return here if verdict == "spam" or inbox is None else inbox
        # If Sieve files spam here and has not filed this, a rule of the user's has kept it.
        kept = self.sealed and _SIEVED.search(self.raw, *head.span(self.raw))
        if verdict != "spam" or kept or box.taught(self.identity) == "ham":
            return here
        if box.dry_run:
            return box.folders.for_spam(box.screener.settings)
        try:
            junk = box.folders.make_junk(box.screener.settings)
        except (NotADirectoryError, PermissionError):
            junk = box.folders.for_spam(box.screener.settings)
            box.complain(OSError(f"{junk} is a link or cannot be written, so spam stays put"))
            return here
        if junk not in box.folders.roles:
            box.record.set_folder(junk, KnownFolder(Role.JUNK))
            box.folders.roles[junk] = Role.JUNK
        return junk

    def _leave(self) -> None:
        self.box.record.update(self.sighting, due=0, tagged=verdicts.mark(self.raw) is not None)

    def _report(self, action: tagging.Action) -> None:
        """Once the message is filed, so that the log and the history say what was done."""
        if screened := self.screened:
            outcome = screened.outcome._replace(action=action)
            self.box.screener.report(screened._replace(outcome=outcome))
