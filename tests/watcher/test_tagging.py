import asyncio
import dataclasses
import gzip
import os
import time

import pytest

from classifier.corpus.names import parse
from milter.filtering import tagging
from milter.senders.origin import Envelope
from tests.support.maildirs import Maildir, ham, spam, watching
from tests.support.programs import need_root, wait_until

LONG_AGO = 1_500_000_000


def through_a_door(w, raw):
    return tagging.tag(raw, w.screener.screen(raw, door="milter"))


@pytest.mark.parametrize(("make", "folder"), [(ham, ""), (spam, ".Junk")])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_tagged_copy_replaces_the_file(box, tmp_path, make, folder, newline):
    need_root()
    raw = make().replace(b"\n", newline)
    with watching(box):
        (box.path / "tmp/draft").write_bytes(raw)
        os.chown(box.path / "tmp/draft", 1234, 5678)
        os.chmod(box.path / "tmp/draft", 0o640)
        os.utime(box.path / "tmp/draft", ns=(0, LONG_AGO * 10**9 + 5))
        with open(box.path / "tmp/draft", "rb") as delivered:
            (box.path / "tmp/draft").rename(box.path / f"cur/1.host,S={len(raw)}:2,FR")
            file = box.tagged(raw, folder)
            assert delivered.read() == raw
    content, status, name = file.read_bytes(), file.stat(), parse(file.name)
    assert content.endswith(raw)
    wire = content.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
    assert name.fields == (f"S={len(content)}", f"W={len(wire)}")
    assert (name.unique != "1.host", name.info, file.parent.name) == (True, ":2,FR", "cur")
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o640)
    assert status.st_mtime_ns == LONG_AGO * 10**9 + 5
    assert not list(box.path.glob("**/tmp/*"))


@pytest.mark.parametrize("info", ["", ":2,F"])
def test_a_uid_stays_in_its_folder_and_is_dropped_on_a_move(box, info):
    good, bad = ham(), spam()
    with watching(box):
        before = box.put(good, name="1.host,U=7,FMD5=7e33", info=info)
        box.put(bad, name="2.host,U=8,FMD5=7e33", info=info)
        assert box.tagged(good) == before
        moved = parse(box.tagged(bad, ".Junk").name)
        assert (moved.synced, moved.info) == (False, info)


def test_a_synced_file_that_dovecot_also_serves_gets_its_new_size(box):
    (box.path / "dovecot-uidlist").touch()
    with watching(box):
        box.put(raw := ham(), name="1.host,U=7")
        file = box.tagged(raw)
        assert file.name.startswith(f"1.host,S={file.stat().st_size},")
        assert file.name.endswith(",U=7")


def test_keywords_follow_the_folder(box):
    (box.path / "dovecot-keywords").write_text("0 Work\n1 Own\n")
    (box.path / ".Junk/dovecot-keywords").write_text("0 Other\n1 More\n2 Work\n")
    good, bad = ham(), spam()
    with watching(box):
        box.put(good, info=":2,Fab")
        box.put(bad, info=":2,Fab")
        assert box.tagged(good).name.endswith(":2,Fab")
        assert box.tagged(bad, ".Junk").name.endswith(":2,Fc")


def test_sealed_mail_is_filed_but_not_rewritten(box):
    with watching(box) as w:
        good, bad = through_a_door(w, ham()), through_a_door(w, spam())
        kept = box.put(good)
        box.put(bad)
        assert box.tagged(bad, ".Junk").read_bytes() == bad
        assert kept.read_bytes() == good
        w.settle()
        assert not w.taught


def test_our_own_peoples_mail_is_not_junked_afterwards(box):
    with watching(box) as w:
        raw, envelope = spam(), Envelope(login="ann")
        screened = asyncio.run(w.screener.judge_async(raw, ["bob"], "milter", envelope=envelope))
        file = box.put(tagging.tag(raw, screened.outcome))
        w.rescan()
        assert screened.own and box.copies(raw) == [file]


def test_a_seal_from_another_message_is_no_pass(box):
    with watching(box) as w:
        sealed = through_a_door(w, good := ham())
        box.put(forged := sealed.removesuffix(good) + spam())
        content = box.tagged(forged, ".Junk").read_bytes()
        assert content.count(b"X-Hamwise") == content.count(b"X-Spam-Flag: YES") == 1


def test_spam_stays_if_the_move_is_off_or_the_user_has_read_it(box):
    for settings, info in ({"move_spam": False}, ""), ({}, ":2,S"):
        with watching(box, **settings):
            box.put(raw := spam(), info=info)
            assert b"X-Spam-Flag: YES" in box.tagged(raw).read_bytes()


def test_the_first_start_leaves_old_mail_alone(box):
    box.put(spam(), info=":2,S")
    box.put(spam(), info=":2,", mtime=LONG_AGO)
    box.put(ham(), ".Junk")
    box.put(spam(), ".Archive")
    old = {path: seen for path, seen in box.snapshot().items() if path.is_file()}
    box.put(waiting := spam(), mtime=LONG_AGO)
    box.put(unread := ham(), info=":2,")
    for _ in range(2):
        with watching(box) as w:
            box.tagged(waiting, ".Junk")
            box.tagged(unread)
        assert not w.taught
        assert old.items() <= box.snapshot().items()


@pytest.mark.parametrize(
    ("folders", "settings", "inbox", "junk"),
    [
        ((), {}, "", ".Junk"),
        ((".Spam", ".Spam.Old"), {}, "", ".Spam"),
        ((".INBOX.Junk",), {}, "", ".INBOX.Junk"),
        ((".Courrier ind&AOk-sirable",), {}, "", ".Courrier ind&AOk-sirable"),
        ((".Junk.Old",), {}, "", ".Junk"),
        (("Lists/Python",), {}, "", "Junk"),
        (("INBOX",), {}, "INBOX", "Junk"),
        (("INBOX", "[Gmail]/Spam"), {}, "INBOX", "[Gmail]/Spam"),
        ((".Junk",), {"junk_folders": ("Filed/Unwanted",)}, "", ".Filed.Unwanted"),
        (("Junk", "Unwanted"), {"junk_folders": ("unwanted",)}, "", "Unwanted"),
        ((), {"junk_folders": ("Junk/",)}, "", "Junk"),
    ],
)
def test_junk_is_found_or_made_in_the_maildirs_own_layout(tmp_path, folders, settings, inbox, junk):
    box = Maildir(tmp_path, *folders)
    with watching(box, **settings) as w:
        box.put(raw := spam(), inbox)
        box.move(box.tagged(raw, junk), inbox)
        w.learns(raw, "ham")


def test_a_new_junk_folder_belongs_to_the_maildirs_owner(tmp_path):
    need_root()
    box = Maildir(tmp_path / "Maildir")
    os.chown(box.path, 1234, 5678)
    box.path.chmod(0o750)
    with watching(box):
        box.put(raw := spam(), owner=(1234, 5678))
        box.tagged(raw, ".Junk")
    for part in "", "tmp", "new", "cur":
        status = (box.path / ".Junk" / part).stat()
        assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o750)


def test_a_file_written_straight_into_new_is_tagged_whole(box):
    raw = ham(b"first half, second half")
    with watching(box) as w:
        with open(box.path / "new/1.host", "wb", buffering=0) as file:
            w.settle()
            file.write(raw[:-8])
            (box.path / "new/1.host").rename(box.path / "new/2.host")
            w.settle()
            file.write(raw[-8:])
        assert box.tagged(raw).read_bytes().endswith(raw)


def test_odd_file_and_folder_names(box):
    odd = os.fsdecode(b"\xff\n'\"")
    box.make("." + odd)
    with watching(box) as w:
        box.put(raw := spam(), name=odd)
        box.move(box.tagged(raw, ".Junk"), "." + odd)
        w.learns(raw, "ham")


@pytest.mark.parametrize(
    "content", [gzip.compress(spam())[:-9], b"CRYPTED\x03\x07\x02To: x\n\n", spam() + b"x" * 5000]
)
def test_what_is_not_plain_mail_is_left_alone_and_reported_once(box, caplog, content):
    for start in range(2):
        with watching(box, max_message_bytes=5000) as w:
            if not start:
                file = box.put(content)
            w.settle()
    assert file.read_bytes() == content
    assert caplog.text.count(f"{file}: left alone") == 1


def test_a_dry_run_says_what_it_would_do_and_changes_nothing(tmp_path, caplog):
    caplog.set_level("INFO")
    box = Maildir(tmp_path / "Maildir", ".Spam")
    rescued = box.put(ham(), ".Spam")
    with watching(box, dry_run=True) as w:
        box.move(rescued, "")
        file = box.put(raw := spam())
        before = box.snapshot()
        wait_until(lambda: f"{file}: would tag it as spam and move it to .Spam" in caplog.text)
        assert "would learn as ham" in caplog.text
    assert (box.snapshot(), w.taught) == (before, [])
    assert not os.path.exists(f"{w.screener.settings.state}/watcher.sqlite")
    with watching(box):
        box.tagged(raw, ".Spam")


def test_a_reload_takes_up_new_maildirs(box, tmp_path):
    other = Maildir(tmp_path / "other")
    with watching(box) as w:
        w.screener.reload(dataclasses.replace(w.screener.settings, maildir=(str(other.path),)))
        w.watcher.reload()
        other.put(raw := ham(), mtime=time.time())
        other.tagged(raw)
        file = box.put(raw)
        w.settle()
        assert file.read_bytes() == raw
