"""`hamwise learn` on whole mailboxes."""

import gzip
import json
import os

import pytest

from classifier import loading
from classifier.lessons.opening import open_store
from classifier.scoring.scorer import Scorer
from hamwise.cli import main
from milter.settings import Settings
from milter.teaching.teacher import Teacher
from tests.support.corpora import MAIL, folders, run, run_json, texts
from tests.support.hosted import JUNK, USER, hosted
from tests.support.lessons import mail, maildir


@pytest.fixture(autouse=True)
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("HAMWISE_STATE", str(tmp_path / "state"))
    configure()
    return tmp_path / "state"


@pytest.fixture
def learn(capsys):
    return lambda *flags: {k: n for k, n in run_json(capsys, "learn", *flags).items() if n}


def configure(**settings):
    with open(os.environ["HAMWISE_CONFIG"], "w") as file:
        file.writelines(
            f"{k} = {json.dumps(v)}\n" for k, v in ({"model": "none"} | settings).items()
        )


def lessons(state, user=""):
    return {one.message().subject: one.label for one in open_store(state).lessons(user)}


def letters(label, count, seed, sender=""):
    pairs = texts(MAIL, count, seed, noise=0.05, length=30)
    return [
        f"From: {sender or at}.{seed}@example.org\nSubject: {label} {seed} {at}\n\n{text}".encode()
        for at, (own, text) in enumerate(pairs)
        if own == label
    ]


def test_each_folder_teaches_by_its_role(learn, state, tmp_path):
    names = "inbox", "Roskaposti", "Kosz", "Junk-backup", "[Gmail].All Mail", "Archiv"
    root = maildir(
        tmp_path / "M", **{name: [gzip.compress(mail(at))] for at, name in enumerate(names)}
    )
    (root / "dovecot-keywords").write_text("0 $Junk\n")
    (root / "cur/marked:2,Sa").write_bytes(mail(9))
    assert learn(root) == {"ham": 2, "spam": 1, "doubtful": 3}
    assert lessons(state) == {"Note 0": "ham", "Note 1": "spam", "Note 5": "ham"}
    assert learn("--ham", root) == {"known": 2, "other_label": 1, "doubtful": 3}
    assert learn("--spam", root / ".Junk-backup") == {"spam": 1}


@pytest.mark.parametrize("folder", ["inbox", "veQ"])
def test_spam_among_good_mail_is_found_by_its_likeness_to_junk(learn, state, tmp_path, folder):
    root = maildir(tmp_path / "M", Work=letters("ham", 60, 1), Junk=letters("spam", 30, 2))
    maildir(root, **{folder: letters("spam", 15, 3)})
    (root / "cur/answered:2,RS").write_bytes(letters("spam", 1, 4)[0])
    assert learn(root) == {"ham": 61, "spam": 30, "suspect": 15}
    assert not any(subject.startswith("spam 3") for subject in lessons(state))


def test_with_no_junk_the_model_finds_it_but_spares_a_sender_who_is_read(learn, capsys, tmp_path):
    model = tmp_path / "model"
    run(capsys, "train", folders(tmp_path / "train", texts(MAIL, noise=0.6)), "-o", model)
    root = maildir(tmp_path / "M", inbox=letters("ham", 20, 1) + letters("spam", 4, 2))
    maildir(root, Shop=letters("spam", 3, 3, sender="shop"))
    assert learn(root, "--model", model) == {"ham": 23, "suspect": 4}


def test_sent_mail_names_the_users_correspondents(learn, state, tmp_path):
    filed_by_a_rule = b"Received: by a\nReceived: by b\n" + mail(2).replace(b"office", b"other")
    learn(maildir(tmp_path / "M", Gesendet=[mail(1), filed_by_a_rule]), "--user", "a@example.org")
    teacher = Teacher(Settings(state=str(state)), Scorer(loading.load("none")))
    heads = [raw.partition(b"\n\n")[0] + b"\n" for raw in (mail(1), filed_by_a_rule)]
    assert [teacher.wrote("a@example.org", [head]) for head in heads] == [0, 1]


def test_attached_messages_are_learned_and_the_cover_is_not(learn, capsys, state, tmp_path):
    parts = b"".join(b"--b\n\n" + mail(number) + b"\n" for number in (1, 2))
    (report := tmp_path / "1").write_bytes(
        b"Content-Type: multipart/digest; boundary=b\n\n" + parts + b"--b--\n"
    )
    (inline := tmp_path / "2").write_bytes(mail(3))
    assert learn("--spam", "--attached", report, inline) == {"spam": 2, "nothing_attached": 1}
    assert lessons(state) == {"Note 1": "spam", "Note 2": "spam"}
    assert "no message attached" in run(capsys, "learn", "--ham", "--attached", inline, code=65)
    assert "--attached needs" in run(capsys, "learn", "--attached", report, code=64)


def test_a_dry_run_counts_as_the_real_one_and_writes_nothing(learn, capsys, state, tmp_path):
    root = maildir(tmp_path / "M", inbox=[mail(1), mail(1)], Junk=[mail(2)], Sent=[mail(3)])
    assert f"{root}/.Junk: 1 learned as spam\n" in run(capsys, "learn", root, "--dry-run")
    assert not state.exists()
    for flags in [], [], ["--forget"]:
        expected = learn(root, "--dry-run", *flags)
        del expected["folders"]
        assert learn(root, *flags) == expected


def test_all_teaches_each_mailbox_for_its_own_user(capsys, state, tmp_path):
    assert "name no mailbox" in run(capsys, "learn", "--all", code=os.EX_CONFIG)
    ann = maildir(tmp_path / "home/ann/Maildir", inbox=[mail(1)])
    bob = maildir(tmp_path / "home/bob/Maildir", Junk=[mail(2)])
    (bob / ".Peek").mkdir()
    (bob / ".Peek/cur").symlink_to(ann / "cur")
    (tmp_path / "home/amy").mkdir()
    (tmp_path / "home/amy/Maildir").symlink_to(ann)
    configure(maildir=[f"{tmp_path}/home/*/Maildir"])
    assert main(["learn", "--all"]) == os.EX_IOERR
    printed = capsys.readouterr()
    assert "symbolic link" in printed.err
    assert f"{bob}, for bob: 1 learned as spam" in printed.out
    taught = [lessons(state, user) for user in ("ann", "bob", "amy", "")]
    assert taught == [{"Note 1": "ham"}, {"Note 2": "spam"}, {}, {}]
    assert run_json(capsys, "learn", "--all", "--user", "Bob+x")["known"] == 1
    assert "'bob'" in run(capsys, "learn", "--all", "--user", "bobb", code=os.EX_USAGE)


@pytest.mark.parametrize(
    ("user", "settings", "warns"),
    [
        ("nobody-here", {}, True),
        ("nobody-here", {"local_domains": ["example.org"]}, False),
        ("ann@example.org", {}, False),
        ("root", {}, False),
        ("ann", {"maildir": ["home/*"]}, False),
        ("ann@example.org", {"maildir": ["home/*"]}, True),
    ],
)
def test_a_user_that_nothing_maps_to_is_named(capsys, tmp_path, user, settings, warns):
    root = maildir(tmp_path / "home/ann", inbox=[mail(1)])
    configure(
        **settings | {"maildir": [str(tmp_path / one) for one in settings.get("maildir", [])]}
    )
    assert main(["learn", str(root), "--user", user]) == 0
    assert (f"maps to the user {user!r}" in capsys.readouterr().err) == warns


def test_an_imap_account_teaches_its_user_but_not_its_providers_mistakes(capsys, state, tmp_path):
    model = tmp_path / "model"
    run(capsys, "train", folders(tmp_path / "train", texts(MAIL)), "-o", model)
    good, bad = letters("ham", 3, 1), letters("spam", 2, 2)
    with hosted(tmp_path) as box:
        for folder, raws in ("INBOX", good[:2]), (JUNK, [*bad, good[2]]):
            for raw in raws:
                box.append(folder, raw)
        configure(model=str(model))
        with open(os.environ["HAMWISE_CONFIG"], "a") as file:
            file.writelines(["[[imap]]\n", *(f'{k} = "{v}"\n' for k, v in box.account.items())])
            file.write(f'user = "{USER}"\n')
        url = box.account["url"]
        assert run_json(capsys, "learn", url, "--dry-run")["folders"] == {
            "INBOX": {"ham": 2},
            JUNK: {"spam": 2, "provider_verdict": 1},
        }
        run(capsys, "learn", url)
        assert (len(lessons(state, USER)), lessons(state)) == (4, {})
        assert run_json(capsys, "learn", "--all")["known"] == 4
        assert run_json(capsys, "evaluate", url)["also_in_training"] == 4
