"""What looks like a rescue or a report, and is none."""

import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from classifier.corpus.folders import Role
from classifier.lessons.rules import Rule
from classifier.mail.identity import identity
from milter.filtering import tagging
from milter.mailboxes.maildir import ledger, moving
from milter.settings import Settings
from milter.teaching import filing
from milter.teaching.filing import Copy
from tests.support.maildirs import Maildir, ham, spam, watching
from tests.support.programs import wait_until

DATA = Path(__file__).parent / "data"


def fill_junk(box, count):
    raws = [spam() for _ in range(count)]
    for raw in raws:
        box.put(raw)
    wait_until(lambda: len(box.files(".Junk")) == count and not box.files())
    return raws


def restore(box, backup, *folders):
    for folder in folders:
        for part in "new", "cur":
            subprocess.run(["cp", "-a", backup / folder / part, box.path / folder], check=True)


@pytest.mark.parametrize("count", [2, 12])
def test_renaming_junk_teaches_nothing_and_a_rescue_from_there_does(box, count):
    with watching(box) as w:
        raws = fill_junk(box, count)
        w.rescan()
        (box.path / ".Junk").rename(box.path / ".Sorted")
        box.make(".Junk")
        w.rescan()
        assert not w.taught
        box.move(box.tagged(raws[0], ".Sorted"), "")
        w.learns(raws[0], "ham")


@pytest.mark.parametrize("count", [2, 12])
@pytest.mark.parametrize("name", [".Junk-backup", ".Safe"])
def test_a_copy_of_junk_teaches_nothing_even_once_junk_is_emptied(box, name, count):
    with watching(box) as w:
        fill_junk(box, count)
        subprocess.run(["cp", "-a", box.path / ".Junk", box.path / name], check=True)
        w.rescan()
        for file in box.files(".Junk"):
            file.unlink()
        w.rescan()
        assert not w.taught


@pytest.mark.parametrize("name", [".Elementos eliminados", ".Gel&APY-scht", ".Kosz", ".Away"])
def test_emptying_junk_into_a_bin_of_any_name_teaches_nothing(box, name):
    box.make(name)
    for _ in range(30):
        box.put(ham(), name, ":2,S")
    with watching(box) as w:
        raws = fill_junk(box, 12)
        for file in box.files(".Junk"):
            box.move(file, name)
        w.rescan()
        assert [w.label(raw) for raw in raws] == [None] * 12


def test_a_folder_that_turns_out_to_be_a_bin_loses_its_lessons(box):
    box.make(".Away")
    with watching(box) as w:
        raws = fill_junk(box, 8)
        for raw in raws[:2]:
            file = box.move(box.tagged(raw, ".Junk"), ".Away")
            w.learns(raw, "ham")
        box.move(file, "")
        for file in box.files(".Junk"):
            box.move(file, ".Away")
        w.rescan()
        assert [w.label(raw) for raw in raws] == [None, "ham", *[None] * 6]


@pytest.mark.parametrize(("folder", "rescued"), [(".Work", 7), (".New", 3), ("", 30)])
def test_mail_that_is_picked_out_of_junk_teaches(box, folder, rescued):
    box.make(".Work")
    for _ in range(10):
        box.put(ham(), ".Work", ":2,S")
    with watching(box) as w:
        fill_junk(box, 30)
        box.make(folder)
        for file in box.files(".Junk")[:rescued]:
            box.move(file, folder)
        wait_until(lambda: len(w.taught) == rescued)
        assert {label for _, label, _ in w.taught} == {"ham"}


@pytest.mark.parametrize("view", ["[Gmail]/All Mail", "Everything"])
@pytest.mark.parametrize("first", [0, 1])
def test_a_folder_with_a_copy_of_all_mail_teaches_nothing(tmp_path, view, first):
    box = Maildir(tmp_path / "Mail", "INBOX", "[Gmail]/Spam", view)
    with watching(box) as w:
        raw = spam()
        for folder in ("INBOX", view)[:: 1 - 2 * first]:
            box.put(raw, folder, name=f"{len(folder)}.host,U=1")
            w.rescan()
        (file,) = box.files("[Gmail]/Spam")
        file.unlink()
        w.rescan()
        assert not w.taught


@pytest.mark.parametrize("junk", ["kept", "emptied", "rolled back"])
@pytest.mark.parametrize("running", [True, False])
def test_restoring_an_older_inbox_leaves_corrections_standing(box, tmp_path, junk, running):
    def go_back():
        for file in box.files(".Junk") if junk == "rolled back" else ():
            file.unlink()
        restore(box, tmp_path / "backup", "")

    with watching(box) as w:
        box.put(raw := ham())
        file = box.tagged(raw)
        shutil.copytree(box.path, tmp_path / "backup")
        box.move(file, ".Junk")
        w.learns(raw, "spam")
        if running:
            go_back()
            w.rescan()
    if not running:
        go_back()
    with watching(box) as w:
        for file in box.files(".Junk") if junk == "emptied" else ():
            file.unlink()
        w.rescan()
        box.move(*box.files(), ".Archive")
        w.rescan()
        assert w.label(raw) == "spam"


def test_restoring_an_older_junk_leaves_a_rescue_standing(box, tmp_path):
    with watching(box) as w:
        (raw,) = fill_junk(box, 1)
        shutil.copytree(box.path, tmp_path / "backup")
        box.move(*box.files(".Junk"), "")
        w.learns(raw, "ham")
        restore(box, tmp_path / "backup", ".Junk")
        w.rescan()
        assert w.label(raw) == "ham"


def test_a_new_state_folder_does_not_filter_delivered_mail_again(box, tmp_path):
    with watching(box, move_spam=False):
        for raw, info in (spam(), ""), (spam(), ":2,"), (ham(), ""):
            box.put(raw, info=info)
            box.tagged(raw)
    before = box.files()
    for file in before:
        os.utime(file, (time.time() - 60,) * 2)
    with watching(box, state=str(tmp_path / "restored")) as w:
        assert box.files() == before and not w.taught
        box.put(before[0].read_bytes().replace(b"note", b"forged note") + spam())
        wait_until(lambda: box.files(".Junk"))


@pytest.mark.parametrize(
    ("name", "header"), [("1.host,U=4", b""), ("1.host", b"X-Spam-Flag: YES\n")]
)
def test_another_filters_verdict_is_reported_but_is_not_the_users_word(box, name, header):
    with watching(box, settle_after=0) as w:
        w.screener.observers.append((seen := []).append)
        file = box.put(header + (raw := ham()), ".Junk", name=name)
        wait_until(lambda: seen)
        box.put(ham(), info=":2,S")
        w.rescan()
        assert (seen[0].outcome.action, w.label(raw, inferred=True)) == ("provider", None)
        assert file.read_bytes() == header + raw
        box.move(file, "")
        w.learns(raw, "ham")


def test_old_synced_mail_that_is_reported_on_the_server_teaches(box):
    file = box.put(raw := ham(), info=":2,S", name="1.host,U=1")
    with watching(box) as w:
        file.unlink()
        box.put(raw, ".Junk", ":2,S", name="2.host,U=9")
        w.learns(raw, "spam")


def test_a_copy_and_a_departure_far_apart_are_no_move():
    inbox, junk = Copy(Role.ORDINARY, True, 100), Copy(Role.JUNK, False, 200, 300)
    late = inbox._replace(came=300 + 2 * filing.MOVE_SECONDS)
    trash = Copy(Role.TRASH, False, 300, late.came)
    assert filing.is_rescue(inbox._replace(came=301), [inbox, junk], taught=None)
    assert not filing.is_rescue(late, [inbox, junk], taught=None)
    assert filing.is_rescue(late, [inbox, junk, trash], taught=None)
    assert not filing.is_rescue(inbox._replace(came=900), [inbox, junk], taught="spam")


def test_twins_of_one_delivery_are_no_move_when_junk_is_emptied():
    junk, twin = Copy(Role.JUNK, False, 100, 160), Copy(Role.ARCHIVE, False, 100.1)
    assert not filing.is_rescue(twin, [junk], taught=None)
    assert filing.is_rescue(twin._replace(came=159), [junk], taught=None)


@pytest.mark.parametrize(("make", "start", "end"), [(ham, "", ".Junk"), (spam, ".Junk", "")])
@pytest.mark.parametrize("wait", [True, False])
def test_our_own_move_and_its_undoing_teach_nothing(box, make, start, end, wait):
    with watching(box) as w:
        box.put(raw := make())
        box.tagged(raw, start)
        for folder in end, start:
            assert moving.move(w.screener.settings, "", identity(raw), folder == ".Junk")
            file = box.tagged(raw, folder)
            if wait:
                w.rescan()
        w.rescan()
        assert box.copies(raw) == [file] and not w.taught
        box.move(file, end)
        w.learns(raw, "spam" if end else "ham")


def test_a_move_stays_in_its_users_maildir_and_is_undone_to_its_folder(tmp_path):
    ann, bob = (Maildir(tmp_path / "mail" / name, ".Lists", ".Trash") for name in ("ann", "bob"))
    with watching(tmp_path / "mail/*") as w:
        settings, raw = w.screener.settings, ham()
        kept = ann.put(raw, ".Lists", ":2,S")
        bob.put(raw, ".Lists", ":2,S")
        w.rescan()
        assert moving.move(settings, "eve", identity(raw), True) is None
        assert moving.move(settings, "bob", identity(ham()), True) is None
        for folder, moved in (".Junk", True), (".Junk", False), (".Lists", True):
            assert moving.move(settings, "Bob", identity(raw), folder == ".Junk") is moved
            (file,) = bob.copies(raw)
            assert (file.parent.parent.name, file.name[-4:]) == (folder, ":2,S")
        bob.move(file, ".Trash")
        assert moving.move(settings, "bob", identity(raw), True) is None
        w.rescan()
        assert ann.copies(raw) == [kept] and not w.taught


@pytest.mark.parametrize("filed", ["", ".Junk"])
def test_mail_that_a_door_scored_for_several_is_filed_by_the_users_own_rules(box, filed):
    with watching(box, maildir_user="bob") as w:
        w.teacher.add_rules("", [Rule.of("block", "example.net")])
        w.teacher.add_rules("bob", [Rule.of("allow", "sender@example.net")])
        w.teacher.keep_up()
        raw = b"From: sender@example.net\nSubject: minutes\n\nAs agreed.\n"
        flagged = tagging.tag(raw, w.screener.screen(raw, ["ann", "bob"], door="milter"))
        assert b"X-Spam-Flag: YES" in flagged
        w.screener.observers.append((seen := []).append)
        box.put(flagged, filed)
        wait_until(lambda: seen)
        assert b"X-Spam-Flag: YES" not in box.tagged(raw).read_bytes()
        w.rescan()
        assert len(seen) == 1 and not w.taught


def test_a_forged_seal_in_a_new_users_first_mail_is_no_pass(tmp_path):
    with watching(tmp_path / "mail/*"):
        raw, box = spam(), Maildir(tmp_path / "made")
        box.put(b"X-Hamwise: ham; seal=%b\n" % (b"0" * 24) + raw, mtime=time.time())
        (tmp_path / "mail").mkdir()
        Maildir(box.path.rename(tmp_path / "mail/bob")).tagged(raw, ".Junk")


def test_a_record_from_the_first_release_still_knows_where_mail_was(tmp_path, monkeypatch):
    # The release made both files, at a path that any test can have: keys depend on the path.
    monkeypatch.chdir(tmp_path)
    box = Maildir("/proc/self/cwd/Maildir", ".Junk", ".Trash", ".Sent")
    files = {}
    for name, text in json.loads((DATA / "maildir-1.json").read_text()).items():
        (box.path / name).write_text(text)
        files[re.search(r"Subject: (\w+)", text)[1]] = box.path / name
    raws = {subject: file.read_bytes() for subject, file in files.items()}
    os.makedirs(state := Settings().state, exist_ok=True)
    shutil.copy(DATA / "watcher-1.sqlite", Path(state, ledger.FILE))
    box.move(files["junked"], "", "upload, then delete")
    with watching(box) as w:
        assert w.taught == [("", "ham", identity(raws["junked"]))]
        assert all(files[subject].exists() for subject in ("old", "passed", "stays"))
        for subject in "old", "passed":
            box.move(files[subject], ".Junk")
            w.learns(raws[subject], "spam")


def test_a_report_is_undone_by_a_client_that_flags_and_moves_in_one_go(box):
    with watching(box) as w:
        box.put(raw := ham())
        junked = box.move(box.tagged(raw), ".Junk")
        w.learns(raw, "spam")
        w.rescan()
        with w.watcher._events._changed:  # the watcher looks only after both steps
            box.move(box.flag(junked, "S"), "", "link")
        w.learns(raw, "spam", "ham")
