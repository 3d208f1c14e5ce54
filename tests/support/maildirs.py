"""Maildirs to try the watcher on, and the watcher in this process."""

import itertools
import os
import time
from contextlib import contextmanager
from pathlib import Path

from classifier.mail.identity import identity
from milter.filtering.screening import Screener
from milter.mailboxes.maildir.watcher import Watcher
from milter.settings import Settings
from milter.teaching.teacher import Teacher
from tests.support.doors import GTUBE
from tests.support.programs import wait_until

_numbers = itertools.count()


def ham(text=b"Shall we meet at noon?"):
    """A message unlike any other, from a sender with no standing."""
    number = next(_numbers)
    head = b"From: ann@host%d.example\nTo: bob@example.org\nSubject: note %d\n" % (number, number)
    return head + b"Message-ID: <%d@example.net>\n\n%b\n" % (number, text)


def spam():
    return ham(GTUBE)


class Maildir:
    def __init__(self, path, *folders):
        self.path = Path(path)
        for folder in ("", *folders) if "INBOX" not in folders else folders:
            self.make(folder)

    def make(self, folder):
        for part in ("tmp", "new", "cur"):
            (self.path / folder / part).mkdir(parents=True, exist_ok=True)

    def put(self, raw, folder="", info="", name=None, mtime=None, owner=None, mode=None):
        """Deliver through tmp/: to cur/ if there is `info`, such as ":2,S"."""
        name = name or f"{int(time.time())}.N{next(_numbers)}.host"
        draft = self.path / folder / "tmp" / name
        draft.write_bytes(raw)
        if mtime:
            os.utime(draft, (mtime, mtime))
        if owner:
            os.chown(draft, *owner)
        if mode:
            draft.chmod(mode)
        return draft.rename(self.path / folder / ("cur" if info else "new") / (name + info))

    def files(self, folder=""):
        return sorted(f for part in ("new", "cur") for f in (self.path / folder / part).glob("*"))

    def copies(self, raw):
        """The files, in any folder, that hold this message."""
        found = []
        for file in [*self.path.glob("**/new/*"), *self.path.glob("**/cur/*")]:
            try:
                if file.is_file() and identity(file.read_bytes()) == identity(raw):
                    found.append(file)
            except FileNotFoundError:
                return self.copies(raw)
        return found

    def tagged(self, raw, folder=""):
        """Wait until the message's only file is in `folder` and has our headers."""

        def done():
            try:
                (file,) = self.copies(raw)
                there = file.parent.parent == self.path / folder
                return there and b"X-Hamwise:" in file.read_bytes() and file
            except (ValueError, FileNotFoundError):
                return None

        return wait_until(done)

    def move(self, file, folder, how="rename"):
        """As one mail client or another would."""
        target = self.path / folder / "cur" / (file.name.partition(":")[0] + ":2,")
        raw = file.read_bytes()
        if how == "rename":
            return file.rename(target)
        if how == "link":
            os.link(file, target)
        if how == "delete, then upload":
            file.unlink()
            time.sleep(0.05)
        if how != "link":
            target = self.put(b"Status: O\n" + raw, folder, ":2,")
        time.sleep(0.05)
        file.unlink(missing_ok=True)
        return target

    def flag(self, file, flags):
        return file.rename(file.parent.parent / "cur" / f"{file.name.partition(':')[0]}:2,{flags}")

    def snapshot(self):
        entries = {path: path.lstat() for path in self.path.rglob("*")}
        return {path: (s.st_ino, s.st_size, s.st_mtime_ns) for path, s in entries.items()}


class Watching:
    def __init__(self, settings):
        self.screener = Screener(settings)
        self.teacher = Teacher(settings, self.screener.scorer)
        self.watcher = Watcher(self.screener, self.teacher)
        self.taught = []  # every (user, label, identity), repeats included
        teach = self.teacher.teach

        def recording(user, label, raws):
            count = teach(user, label, raws)
            self.taught += [(user, label, identity(raw)) for raw in raws]
            return count

        self.teacher.teach = recording

    def label(self, raw, user="", inferred=False):
        """The lesson that the store holds now."""
        return self.teacher.label_of(user, identity(raw), inferred=inferred)

    def rescan(self):
        """Wait for a whole rescan, and for what it puts off by a moment."""
        self.watcher.reload()
        self.settle()
        boxes = [rescanner.mailbox for rescanner in self.watcher._maildirs.values()]

        def nothing_put_off():
            return all(box.retry_at == float("inf") for box in boxes)

        def finished():
            # No retry is due while one runs, and it may put its work off again.
            if not nothing_put_off():
                return False
            self.settle()
            return nothing_put_off()

        wait_until(finished)

    def lessons(self, raw):
        return [label for _, label, taught in self.taught if taught == identity(raw)]

    def learns(self, raw, *labels):
        wait_until(lambda: len(self.lessons(raw)) >= len(labels))
        assert self.lessons(raw) == list(labels)

    def settle(self):
        """Wait until the watcher has had nothing to do for a while."""
        for _ in range(3):
            self.watcher.idle.clear()
            assert self.watcher.idle.wait(60)


@contextmanager
def watching(*maildirs, **settings):
    """On the blank model, for which all mail is ham but the GTUBE string."""
    paths = tuple(str(getattr(maildir, "path", maildir)) for maildir in maildirs)
    running = Watching(Settings(maildir=paths, **{"model": "none", **settings}))
    running.watcher.start()
    try:
        yield running
        assert running.watcher.healthy()
    finally:
        running.watcher.stop()
        running.teacher.close()
