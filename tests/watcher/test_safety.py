"""Crashes, races with mail clients, links, and the watcher's own record."""

import errno
import itertools
import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from classifier.errors import StoreError
from milter.filtering import tagging
from milter.mailboxes.maildir import ledger, mailbox, rescan, swap
from milter.mailboxes.maildir.disk import Disk
from milter.settings import Settings
from tests.support.maildirs import Maildir, ham, spam, watching
from tests.support.programs import need_root, wait_until

KINDS = {"ham": "", "spam": ".Junk", "sealed": ".Junk", "synced": ""}


class Steps:
    """Stands for `os` in the swap, and calls `act` before its nth system call."""

    def __init__(self, nth, act):
        self.nth, self.act, self.reached = nth, act, False

    def __getattr__(self, name):
        if name in ("rename", "fsync", "unlink", "stat", "fstat"):
            self.nth -= 1
            if self.nth == -1:
                self.reached = True
                self.act()
        return getattr(os, name)


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    for module in mailbox, rescan:
        monkeypatch.setattr(module, "SOON", 0.02)
    monkeypatch.setattr(mailbox, "AFTER_FAILURE", 0.02)


def deliver(w, box, kind):
    raw = spam() if KINDS[kind] else ham()
    if kind == "sealed":
        raw = tagging.tag(raw, w.screener.screen(raw, door="milter"))
    box.put(raw, name=f"{os.urandom(4).hex()}.host" + ",U=7" * (kind == "synced"))
    return raw


def swaps_are_settled(w):
    with closing(sqlite3.connect(Path(w.screener.settings.state, ledger.FILE))) as db:
        wait_until(lambda: not db.execute("SELECT 1 FROM swaps").fetchall())
    w.settle()


def crashes(box, kind, monkeypatch):
    """For each step of a swap, a message on which the watcher died there."""
    for nth in itertools.count():
        steps = Steps(nth, crash)
        with monkeypatch.context() as patch, watching(box) as w:
            patch.setattr(swap, "os", steps)
            patch.setattr(w.watcher, "healthy", lambda: True)
            raw = deliver(w, box, kind)
            wait_until(lambda steps=steps, nth=nth: steps.nth < nth)  # stop() lets it finish
        if not steps.reached:
            assert nth >= 4
            return
        assert box.copies(raw)
        yield raw


def crash():
    raise SystemExit  # ends the thread, past every `except Exception`


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_a_crash_at_any_step_leaves_one_tagged_copy_after_a_restart(box, monkeypatch, kind):
    for raw in crashes(box, kind, monkeypatch):
        with watching(box) as w:
            swaps_are_settled(w)
            box.tagged(raw, KINDS[kind])
            assert not w.taught
        assert not list(box.path.glob("**/tmp/*"))


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(("kind", "folder"), [("ham", ".Junk"), ("spam", ".Archive")])
@pytest.mark.parametrize("which", [slice(0, 1), slice(-1, None), slice(None)])
def test_what_the_user_does_between_crash_and_restart_stands(box, monkeypatch, kind, folder, which):
    for raw in crashes(box, kind, monkeypatch):
        for file in sorted(box.copies(raw), key=lambda file: file.stat().st_size)[which]:
            box.move(file, folder)
        with watching(box) as w:
            swaps_are_settled(w)
            assert [file.parent.parent.name for file in box.copies(raw)] == [folder]
            assert kind == "spam" or w.lessons(raw) == ["spam"]


def mark_read(box, file):
    file.rename(box.path / "cur" / f"{file.name}:2,S")


def move_by_link(box, file):
    os.link(file, box.path / ".Archive/new" / file.name)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("client", [mark_read, move_by_link, Maildir.move])
def test_a_client_that_cuts_in_at_any_step_leaves_one_copy(box, monkeypatch, kind, client):
    with watching(box) as w:
        for nth in range(4):
            acted = []

            def act(acted=acted):
                for file in box.files():
                    if file.name.endswith((".host", "U=7")):
                        client(box, file, *[".Archive"] * (client is Maildir.move))
                        acted.append(file)

            monkeypatch.setattr(swap, "os", steps := Steps(nth, act))
            raw = deliver(w, box, kind)
            wait_until(lambda steps=steps: steps.reached)
            w.settle()
            if client is move_by_link and acted:
                acted[0].unlink(missing_ok=True)
            swaps_are_settled(w)
            (file,) = box.copies(raw)
            if acted:
                assert file.name.endswith("S") if client is mark_read else ".Archive" in file.parts
            file.unlink()


@pytest.mark.parametrize("kind", ["ham", "spam"])
def test_a_disk_that_fails_at_any_step_loses_nothing(box, monkeypatch, kind):
    def fail():
        raise OSError(errno.ENOSPC, "No space left on device")

    with watching(box) as w:
        for nth in range(6):
            monkeypatch.setattr(swap, "os", steps := Steps(nth, fail))
            raw = deliver(w, box, kind)
            wait_until(lambda steps=steps: steps.reached)
            swaps_are_settled(w)
            box.tagged(raw, KINDS[kind])
        assert not w.taught
    assert not list(box.path.glob("**/tmp/*"))


def test_mail_that_is_linked_for_another_recipient_meanwhile_is_reported(
    box, tmp_path, monkeypatch
):
    def link_first(original, *rest, retire=swap._retire):
        os.link(box.path / "new" / original.place.file, tmp_path / "anothers")
        retire(original, *rest)

    monkeypatch.setattr(swap, "_retire", link_first)
    with watching(box) as w:
        w.screener.observers.append((seen := []).append)
        box.put(raw := spam())
        box.tagged(raw, ".Junk")
        swaps_are_settled(w)
    assert [screened.outcome.action for screened in seen] == ["junk"]


@pytest.fixture
def outside(tmp_path):
    """Another's Maildir, which must be neither read nor changed."""
    other = Maildir(tmp_path / "outside")
    other.secret = other.put(spam())
    before = other.snapshot()
    yield other
    assert other.snapshot() == before


def test_links_and_pipes_among_the_mail_are_not_opened(box, outside, caplog):
    with watching(box) as w:
        for folder in "new", ".Junk/new":
            (box.path / folder / "link").symlink_to(outside.secret)
            os.mkfifo(box.path / folder / "pipe")
            (box.path / folder / "folder").mkdir()
        wait_until(lambda: caplog.text.count("not a regular file") == 6)
        box.put(raw := ham())
        box.tagged(raw)
        assert not w.taught


def test_a_hard_link_to_anothers_file_is_not_read(box, outside, caplog):
    need_root()
    os.chown(box.path, 1234, 1234)
    with watching(box) as w:
        for folder in "new", ".Junk/new":
            os.link(outside.secret, box.path / folder / "link")
        wait_until(lambda: caplog.text.count("does not belong") == 2)
        assert not w.taught


@pytest.mark.parametrize("link", [".Junk", ".Junk/new", ".Junk/tmp", "tmp", ".Archive/new"])
def test_a_folder_that_becomes_a_link_is_not_followed(box, outside, tmp_path, link):
    with watching(box) as w:
        (box.path / link).rename(tmp_path / "aside")
        (box.path / link).symlink_to(
            outside.path / link.replace(".Junk", ".").replace(".Archive", ".")
        )
        for raw in (raws := [ham(), spam()]):
            (tmp_path / "draft").write_bytes(raw)
            (tmp_path / "draft").rename(box.path / "new" / os.urandom(4).hex())
        wait_until(lambda: link == "tmp" or box.tagged(raws[0]))
        wait_until(w.watcher.idle.is_set)
        assert not w.taught
    assert [len(box.copies(raw)) for raw in raws] == [1, 1]


@pytest.mark.parametrize("pattern", ["home/*/Maildir", "home/*", "home/eve/Maildir"])
def test_a_users_link_to_anothers_maildir_is_refused(tmp_path, outside, caplog, pattern):
    need_root()
    (tmp_path / "home/eve").mkdir(parents=True)
    (tmp_path / "home/eve/Maildir").symlink_to(outside.path)
    os.lchown(tmp_path / "home/eve/Maildir", 1234, 1234)
    with watching(tmp_path / pattern):
        assert "Maildir is a symbolic link" in caplog.text


def test_ones_own_link_to_a_maildir_is_followed(box, tmp_path):
    (tmp_path / "link").symlink_to(box.path)
    with watching(tmp_path / "link"):
        box.put(raw := ham())
        box.tagged(raw)


def test_a_second_watcher_keeps_off(box, tmp_path, caplog):
    with watching(box), watching(box, state=str(tmp_path / "other")):
        assert "another hamwise is watching it" in caplog.text


def test_a_record_from_a_later_release_is_refused():
    ledger.Ledger(state := Settings().state).close()
    with closing(sqlite3.connect(Path(state, ledger.FILE))) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(StoreError, match="later release"):
        ledger.Ledger(state)


def test_a_damaged_record_is_set_aside_and_rescued_mail_stays(box, caplog):
    with watching(box) as w:
        box.put(raw := spam())
        rescued = box.move(box.tagged(raw, ".Junk"), "")
        w.learns(raw, "ham")
    Path(w.screener.settings.state, ledger.FILE).write_bytes(b"not a database" * 100)
    with watching(box):
        assert "set aside" in caplog.text
        assert box.copies(raw) == [rescued]


def test_a_record_that_turns_out_damaged_while_running_is_set_aside(box, caplog):
    with watching(box) as w:
        box.put(raw := ham())
        box.tagged(raw)
    path = Path(w.screener.settings.state, ledger.FILE)
    stored = path.read_bytes()
    path.write_bytes(stored[: 5 * 4096].ljust(len(stored), b"\xff"))
    with watching(box):
        box.put(raw := spam())
        box.tagged(raw, ".Junk")
    assert "set aside" in caplog.text


def test_a_folder_that_cannot_be_read_at_the_first_start_keeps_its_old_mail(
    box, monkeypatch, caplog
):
    old, files = box.put(spam(), info=":2,S"), Disk.files

    def forbidden(disk, folder, *parts):
        if not folder:
            raise PermissionError
        return files(disk, folder, *parts)

    with monkeypatch.context() as patch:
        patch.setattr(Disk, "files", forbidden)
        with watching(box) as w:
            assert "the folder INBOX cannot be read" in caplog.text
            box.put(raw := ham(), ".Junk")
            w.learns(raw, "spam")
    with watching(box):
        assert box.files() == [old]
