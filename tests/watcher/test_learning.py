import os
import shutil
import time

import pytest

from classifier.errors import StoreError
from milter.filtering import tagging
from milter.mailboxes.maildir import arrivals, lessons
from tests.support.maildirs import ham, spam, watching
from tests.support.programs import wait_until

WAYS = ["rename", "link", "upload, then delete", "delete, then upload"]


@pytest.mark.parametrize("how", WAYS)
def test_each_way_of_moving_teaches_once(box, how):
    with watching(box) as w:
        box.put(raw := ham())
        file = box.move(box.tagged(raw), ".Junk", how)
        w.learns(raw, "spam")
        file = box.move(file, "", how)
        w.learns(raw, "spam", "ham")
        box.move(file, ".Junk", how)
        w.settle()
        w.learns(raw, "spam", "ham", "spam")


@pytest.mark.parametrize("how", WAYS)
def test_rescued_spam_stays_rescued_until_it_is_moved_back(box, how):
    with watching(box) as w:
        box.put(raw := spam())
        file = box.move(box.tagged(raw, ".Junk"), "", how)
        w.learns(raw, "ham")
    with watching(box) as w:
        assert box.copies(raw) == [file]
        box.move(file, ".Junk", how)
        w.learns(raw, "spam")


def test_our_own_verdict_is_no_lesson_but_a_users_rule_is(box):
    with watching(box, move_spam=False) as w:
        by_sieve, by_client, by_own_rule = spam(), spam(), ham()
        for raw in by_sieve, by_own_rule:
            box.put(tagging.tag(raw, w.screener.screen(raw, door="milter")), ".Junk")
        box.put(by_client)
        box.move(box.tagged(by_client), ".Junk")
        w.learns(by_own_rule, "spam")
        w.settle()
        assert len(w.taught) == 1


@pytest.mark.parametrize("bin", [".Trash", ".Deleted Items", ".Trash.2026", ".Skip", None])
def test_emptying_junk_teaches_nothing(box, bin):
    with watching(box, trash_folders=("Skip",)) as w:
        box.put(raw := spam())
        file = box.tagged(raw, ".Junk")
        if bin:
            box.make(bin)
            box.move(file, bin)
        else:
            file.rename(f"{file}:2,T").unlink()
        w.settle()
    with watching(box, trash_folders=("Skip",)) as again:
        assert w.taught == again.taught == []


def test_junk_to_any_ordinary_folder_is_a_rescue_and_to_a_subfolder_is_not(box):
    with watching(box) as w:
        box.put(raw := spam())
        box.make(".Junk.Old")
        file = box.move(box.tagged(raw, ".Junk"), ".Junk.Old")
        w.settle()
        file = box.move(file, ".Trash")
        w.settle()
        assert not w.taught
        file = box.move(file, ".Archive")
        w.learns(raw, "ham")
        box.move(file, "")
        w.settle()
        assert w.lessons(raw) == ["ham"]


def test_copy_and_mark_deleted_is_a_move_that_can_be_undone(box):
    with watching(box) as w:
        box.put(raw := ham())
        file = box.tagged(raw)
        copy = box.put(file.read_bytes(), ".Junk")
        w.learns(raw, "spam")
        for flags in "", "S", "ST":  # flagging the one left behind is no rescue
            file = file.rename(box.path / "cur" / f"{file.name.partition(':')[0]}:2,{flags}")
            w.settle()
        assert w.lessons(raw) == ["spam"]
        copy.unlink()
        file.rename(str(file).removesuffix("T"))
        w.learns(raw, "spam", "ham")


@pytest.mark.parametrize("how", ["rename", "upload, then delete"])
def test_mail_from_before_the_first_start_teaches_when_moved(box, how):
    missed, flagged = ham(), ham()
    files = box.put(missed, info=":2,S"), box.put(flagged, ".Junk", ":2,S")
    with watching(box) as w:
        box.move(files[0], ".Junk", how)
        rescued = box.move(files[1], "", how)
        w.learns(missed, "spam")
        w.learns(flagged, "ham")
        assert b"X-Hamwise" not in rescued.read_bytes()


@pytest.mark.parametrize("sealed", [False, True])
@pytest.mark.parametrize("received", [b"", b"Received: by mx.example.org id %d\n"])
def test_spam_that_is_delivered_again_is_no_rescue(box, monkeypatch, sealed, received):
    monkeypatch.setattr(arrivals, "_UPLOAD_SECONDS", 0.2)
    raw = spam()
    with watching(box) as w:
        if sealed:
            raw = tagging.tag(raw, w.screener.screen(raw, door="milter"))
        for count in 1, 2:
            box.put((received and received % count) + raw)
            wait_until(lambda count=count: len(box.files(".Junk")) == count and not box.files())
        assert not w.taught


@pytest.mark.parametrize("earlier", [0, 0.01])
def test_a_delivery_that_its_twin_overtook_is_no_rescue(box, monkeypatch, earlier):
    monkeypatch.setattr(arrivals, "_UPLOAD_SECONDS", 0.2)
    with watching(box) as w:
        raw = spam()
        raw, now = tagging.tag(raw, w.screener.screen(raw, door="smtp")), time.time()
        for count, written in (1, now), (2, now - earlier):
            box.put(raw, mtime=written)
            wait_until(lambda count=count: w.taught or len(box.files(".Junk")) == count)
        assert not w.taught


def test_the_older_of_two_twins_can_be_rescued(box):
    with watching(box) as w:
        box.put(raw := spam(), mtime=time.time() - 3600)
        older = box.tagged(raw, ".Junk")
        box.put(raw)
        wait_until(lambda: len(box.files(".Junk")) == 2)
        older.rename(box.path / "new" / older.name)
        w.learns(raw, "ham")


def test_an_upload_to_new_is_a_rescue_once_the_other_copy_goes(box):
    with watching(box) as w:
        box.put(raw := spam())
        file = box.tagged(raw, ".Junk")
        upload = box.put(file.read_bytes(), mtime=time.time() + 1)
        w.settle()
        file.unlink()
        w.learns(raw, "ham")
        assert box.copies(raw) == [upload]


def test_a_sieve_copy_in_another_folder_leaves_the_inbox_its_own(box):
    with watching(box) as w:
        archived = box.put(raw := ham(), ".Archive")
        w.settle()
        os.link(archived, box.path / "new" / archived.name)
        wait_until(lambda: [file.name != archived.name for file in box.files()] == [True])
        w.settle()
    assert len(box.copies(raw)) == 2
    assert archived.read_bytes() == raw


def test_renaming_a_folder_teaches_only_if_its_role_changes(box):
    box.put(raw := ham(), ".Archive")
    with watching(box) as w:
        (box.path / ".Archive").rename(box.path / ".Old")
        w.settle()
        assert not w.taught
        (box.path / ".Old").rename(box.path / ".Junk.Old")
        w.learns(raw, "spam")
        shutil.rmtree(box.path / ".Junk")
        box.put(bad := spam())
        box.tagged(bad, ".Junk")


@pytest.mark.parametrize("how", ["rename", "upload, then delete"])
def test_moves_made_while_stopped_teach_as_live_ones_do(box, how):
    missed, rescued, binned, unseen = ham(), spam(), spam(), ham()
    with watching(box):
        for raw in missed, rescued, binned:
            box.put(raw)
        files = box.tagged(missed), box.tagged(rescued, ".Junk"), box.tagged(binned, ".Junk")
    for file, folder in zip(
        [*files, box.put(unseen)], [".Junk", "", ".Trash", ".Junk"], strict=True
    ):
        box.move(file, folder, how)
    with watching(box) as w:
        taught = [w.lessons(raw) for raw in (missed, rescued, binned, unseen)]
        assert taught == [["spam"], ["ham"], [], ["spam"]]
        box.tagged(rescued)


def test_a_lesson_that_cannot_be_stored_waits_while_mail_flows(box, monkeypatch, caplog):
    monkeypatch.setattr(lessons, "AFTER_FAILURE", 0.1)

    def failing(*_):
        raise StoreError("the store is damaged")

    with watching(box) as w:
        teach, w.teacher.teach = w.teacher.teach, failing
        box.put(raw := ham(), ".Junk")
        wait_until(lambda: "the store is damaged" in caplog.text)
        box.put(other := spam())
        box.tagged(other, ".Junk")
        w.teacher.teach = teach
        w.learns(raw, "spam")
