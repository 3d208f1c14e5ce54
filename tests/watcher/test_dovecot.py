"""What a real Dovecot and its clients see of the watcher's work, and what their acts teach."""

import os
import re
import time

import pytest

from classifier.corpus import packing
from milter.filtering import tagging
from tests.support.dovecot import crlf, dovecot
from tests.support.maildirs import Maildir, ham, spam, watching
from tests.support.programs import ROOT, wait_until

BOB = "bob@example.org"


def made(server, *folders):
    with server.imap(BOB) as client:
        client.select("INBOX")
        for folder in folders:
            client.create(folder)
    return Maildir(server.maildir(BOB))


def own_rules(server, script):
    path = server.maildir(BOB).parent / "user.sieve"
    path.write_text(f'require "fileinto";\n{script}\n')
    os.chown(path, server.uid, server.gid)


def delivered(server, box, raw, folder=""):
    server.deliver(BOB, raw)
    return box.tagged(raw, folder)


def test_imap_lists_only_what_is_there_and_the_quota_and_log_are_true():
    quota = "plugin {\nquota = maildir\nquota_rule = *:storage=1G\n}"
    with dovecot(plugins="quota", extra=quota) as server:
        box = made(server, "Junk", "Archive")
        with watching(box) as w, server.imap(BOB) as client:
            w.screener.observers.append((seen := []).append)
            for _ in range(5):
                delivered(server, box, ham())
                delivered(server, box, spam(), ".Junk")
            w.rescan()
            assert b"MESSAGES 5 UNSEEN 5" in client.status("INBOX", "(MESSAGES UNSEEN)")[1][0]
            lines = (box.path / "maildirsize").read_text().splitlines()[1:]
            files = box.files() + box.files(".Junk")
            totals = [sum(map(int, column)) for column in zip(*map(str.split, lines), strict=True)]
            assert totals == [sum(file.stat().st_size for file in files), 10]
            assert [screened.outcome.action for screened in seen] == ["deliver", "junk"] * 5
            assert client.select("INBOX") == ("OK", [b"5"])
            assert client.xatom("MOVE", "1:*", "Archive")[0] == "OK"
        assert len(server.messages(BOB, "Archive")) == 5
        assert not server.complaints()


@pytest.mark.parametrize("part", ["tmp", "new"])
def test_a_move_that_began_before_the_watcher_looked_leaves_one_copy(box, part):
    with watching(box) as w:
        (draft := box.path / "tmp/1.host").write_bytes(raw := ham())
        os.link(draft, link := box.path / ".Archive" / part / draft.name)
        file = draft.rename(box.path / "new" / draft.name)
        w.settle()
        link = link.rename(box.path / ".Archive/new" / link.name)
        file.unlink(missing_ok=True)
        w.rescan()
        assert box.copies(raw) == [link]


@pytest.mark.parametrize("bin", ["EXPUNGED", "Kept"])
def test_emptying_junk_under_lazy_expunge_teaches_nothing_but_a_rescue_does(bin):
    lazy = f"plugin {{\nlazy_expunge = {bin}\n}}"
    with dovecot(plugins="lazy_expunge", extra=lazy) as server:
        box = made(server, "Junk", bin)
        with watching(box) as w, server.imap(BOB) as client:
            raws = [spam() for _ in range(10)]
            for raw in raws:
                delivered(server, box, raw, ".Junk")
            client.select("Junk")
            client.xatom("MOVE", "1", "INBOX")  # this leaves a copy in the bin as well
            w.rescan()
            client.store("1:*", "+FLAGS", r"\Deleted")
            client.expunge()
            w.rescan()
            assert len(box.files(f".{bin}")) == 10
            assert list(map(w.label, raws)) == ["ham", *[None] * 9]


@pytest.mark.parametrize("door", [False, True])
def test_a_sieve_copy_in_the_archive_is_no_rescue(door):
    with dovecot() as server:
        box = made(server, "Junk", "Archive")
        own_rules(server, 'keep; fileinto "Archive";')
        with watching(box) as w:
            for raw in [spam() for _ in range(4)]:
                outcome = w.screener.screen(raw, door="milter")
                server.deliver(BOB, tagging.tag(raw, outcome) if door else raw)
            wait_until(lambda: len(box.files(".Junk")) == 4 and not box.files())
            for file in box.files(".Junk"):
                file.unlink()
            w.rescan()
            assert len(box.files(".Archive")) == 4 and not w.taught


@pytest.mark.parametrize("kind", ["gz", "zstd"])
def test_compressed_mail_is_scored_filed_and_learned(kind):
    packed = f"plugin {{\nzlib_save = {kind}\n}}"
    with dovecot(plugins="zlib", extra=packed) as server:
        box, good, bad = made(server, "Junk"), ham(), spam()
        with watching(box) as w, server.imap(BOB) as client:
            w.screener.observers.append((seen := []).append)
            for raw in good, bad:
                server.deliver(BOB, raw)
            wait_until(lambda: len(seen) == 2)
            for folder, raw in ("INBOX", good), ("Junk", bad):
                (served,) = server.messages(BOB, folder)
                assert b"X-Hamwise:" in served and served.endswith(crlf(raw))
            assert all(packing.is_packed(file.read_bytes()) for file in box.files())
            client.select("INBOX")
            client.uid("MOVE", "1:*", "Junk")
            w.learns(good, "spam")
        assert not server.complaints()


def test_keywords_that_the_user_sets_teach():
    with dovecot() as server:
        box = made(server, "Junk")
        with watching(box) as w, server.imap(BOB) as client:
            delivered(server, box, missed := ham())
            delivered(server, box, junked := spam(), ".Junk")
            client.select("INBOX")
            client.store("1", "+FLAGS", "NonJunk")  # Thunderbird's filter
            w.rescan()
            assert not w.taught
            client.store("1", "+FLAGS", "Junk")
            client.store("1", "-FLAGS", "NonJunk")
            w.learns(missed, "spam")
            client.select("Junk")
            client.store("1", "+FLAGS", "$NotJunk")
            w.learns(junked, "ham")


def test_the_shipped_sieve_rules_leave_the_first_say_to_the_user():
    snippet = (ROOT / "config/dovecot/99-hamwise.conf").read_text()
    snippet = re.sub(r"(?m)^#(?=plugin|  |})", "", snippet)
    with dovecot(extra=snippet) as server:
        box = made(server, "Shop")
        own_rules(
            server,
            'if header :is "X-Rule" "shop" { fileinto "Shop"; }\n'
            'if header :is "X-Rule" "inbox" { fileinto "INBOX"; stop; }',
        )
        with watching(box) as w:
            wanted = {"shop": ".Shop", "inbox": "", "none": ".Junk"}
            raws = {rule: f"X-Rule: {rule}\n".encode() + spam() for rule in wanted}
            for raw in raws.values():
                server.deliver(BOB, tagging.tag(raw, w.screener.screen(raw, door="lmtp")))
            server.deliver(BOB, forged := b"X-Hamwise-Filing: sieve\n" + spam())
            box.tagged(forged, ".Junk")
            w.rescan()
            for rule, raw in raws.items():
                (file,) = box.copies(raw)
                assert file.parent.parent == box.path / wanted[rule], rule
            assert not w.taught
        assert not server.complaints()


def test_a_later_delivery_that_is_left_alone_brings_back_no_ghost_of_filed_spam():
    with dovecot() as server:
        box = made(server, "Junk")
        with watching(box) as w:
            delivered(server, box, spam(), ".Junk")
            time.sleep(2.5)  # Dovecot distrusts a folder's time for a second or two
            raw = crlf(ham())
            delivered(server, box, tagging.tag(raw, w.screener.screen(raw, door="milter")))
            w.settle()
            with server.imap(BOB) as client:
                assert client.select("INBOX")[1] == [b"1"]
