import shutil

import pytest

from classifier.errors import SettingsError
from milter.mailboxes.maildir import homes
from milter.settings import Settings
from tests.support.maildirs import Maildir, ham, watching
from tests.support.programs import wait_until


def users(root, made, patterns, **settings):
    for path in made:
        Maildir(root / path)
    settings = Settings(maildir=tuple(str(root / pattern) for pattern in patterns), **settings)
    homes.check(settings)
    return [home.user for _, home in sorted(homes.find(settings).items())]


@pytest.mark.parametrize(
    ("made", "patterns", "template", "expected"),
    [
        (["bob/Maildir"], ["bob/Maildir"], "", [""]),
        (["bob/Maildir"], ["bob/Maildir/", "bob/Maildir"], "", [""]),
        (["bob/Maildir"], ["bob/Maildir"], "Bob@example.org", ["bob@example.org"]),
        (["bob/Maildir"], ["*/Maildir"], "", ["bob"]),
        (["bob/Maildir"], ["*"], "", ["bob"]),
        (["bob/Maildir"], ["bob/Maildir", "absent"], "", ["bob"]),
        (["mail/Maildir"], ["*/Maildir"], "", ["mail"]),
        (["example.org/Bob"], ["*/*"], "", ["bob@example.org"]),
        (["example.org/bob/Maildir"], ["*/*"], "", ["bob@example.org"]),
        (["example.org/bob/Maildir"], ["example.org/*/Maildir"], "", ["bob@example.org"]),
        (["b/bob@example.org"], ["*/*"], "", ["bob@example.org"]),
        (["example.org/b/bob"], ["*/?/*"], "{3}@{1}", ["bob@example.org"]),
        (["bob/Maildir"], ["*/Maildir"], "{name}@example.org", ["bob@example.org"]),
        (["ann/Maildir", "bob/Maildir"], ["ann/Maildir", "bob/Maildir"], "", ["ann", "bob"]),
        (["work", "own"], ["work", "own"], "bob", ["bob", "bob"]),
    ],
)
def test_whose_maildir(tmp_path, made, patterns, template, expected):
    assert users(tmp_path, made, patterns, maildir_user=template) == expected


@pytest.mark.parametrize(
    ("made", "patterns", "template", "named"),
    [
        (["a/bob", "b/bob"], ["a/*", "b/*"], "", []),
        (["ann/Mail/work"], ["*/Mail/*"], "", []),
        (["bob", "Bob", "bob+old"], ["*"], "", ["bob"]),
        (["bob+old"], ["*"], "", []),
        (["ann", "bob"], ["*"], "{domain}", []),
        (["a.example/bob", "b.example/bob"], ["*/*"], "{name}", []),
    ],
)
def test_a_doubtful_path_teaches_nobody_else(tmp_path, made, patterns, template, named):
    found = users(tmp_path, made, patterns, maildir_user=template)
    assert len(set(found)) == len(made)
    assert [user for user in found if not user.startswith("maildir-")] == named


@pytest.mark.parametrize("template", ["bob", "{nome}", "{3}", "{", "{0}"])
def test_a_template_that_mixes_users_or_does_not_fit_is_refused(tmp_path, template):
    with pytest.raises(SettingsError, match="maildir_user"):
        users(tmp_path, [], ["*/*"], maildir_user=template)


def test_a_maildir_teaches_the_user_whom_its_addresses_reach(tmp_path):
    bob = Maildir(tmp_path / "example.org/bob", ".Junk")
    Maildir(tmp_path / "example.org/ann")
    raw = ham(b"Seventeen bargain parasols await collection")
    with watching(tmp_path / "*/*", aliases={"sales@example.org": "bob@example.org"}) as w:
        bob.put(raw)
        bob.move(bob.tagged(raw), ".Junk")
        w.learns(raw, "spam")
        w.teacher.keep_up()

        def label(*recipients):
            return w.screener.screen(raw, recipients, door="lmtp").verdict.label

        for address in "Bob@Example.ORG", "bob+shop@example.org", "sales@example.org":
            assert label(address) == "spam"
        assert label("ann@example.org") == label() == "ham"


def test_users_come_and_go(tmp_path, caplog):
    caplog.set_level("INFO")
    with watching(tmp_path / "vmail/*/*") as w:
        for _ in range(2):
            bob, raw = Maildir(tmp_path / "vmail/example.org/bob/Maildir"), ham()
            bob.put(raw)
            file = bob.tagged(raw)
            bob.make(".Junk")
            bob.move(file, ".Junk")
            w.learns(raw, "spam")
            caplog.clear()
            shutil.rmtree(tmp_path / "vmail/example.org")
            wait_until(lambda: "no longer watching" in caplog.text)
        assert {user for user, _, _ in w.taught} == {"bob@example.org"}
