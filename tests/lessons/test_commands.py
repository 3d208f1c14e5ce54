"""`hamwise learn` and `hamwise lessons`, as users run them."""

import gzip
import json
import os
import stat

import pytest

from classifier import loading
from classifier.lessons.opening import open_store
from classifier.scoring.scorer import Scorer
from milter.filtering import activity, tagging
from milter.filtering.screening import Screener
from milter.settings import Settings
from tests.support.clients import probability, spamd
from tests.support.daemon import daemon
from tests.support.lessons import configure, lesson, logs, mail, maildir
from tests.support.programs import free_port, hamwise, need_root, wait_until

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X\n"


@pytest.fixture
def learn(run):
    def learn(*arguments):
        return {
            k: count for k, count in json.loads(run("learn", "--json", *arguments)).items() if count
        }

    return learn


def saved(raw, name="message"):
    with open(name, "wb") as file:
        file.write(raw)
    return name


def verdict(state, raw, user=""):
    return Scorer(loading.load("none"), str(state)).verdicts([raw], user)[0]


def tagged(state, raw, **settings):
    screener = Screener(Settings(state=str(state), model="none", **settings))
    return tagging.tag(raw, screener.screen(raw, door="test"))


def labels(state, user=""):
    return {one.message().subject: one.label for one in open_store(state).lessons(user)}


def test_learn_again_correct_and_forget(learn, state):
    before, file = verdict(state, mail(1)), saved(mail(1))
    assert learn("--spam", file) == {"spam": 1}
    as_spam = verdict(state, mail(1))
    assert as_spam.verdict == "spam"
    assert learn("--spam", saved(tagged(state, mail(1).replace(b"\n", b"\r\n")))) == {"known": 1}
    assert verdict(state, mail(1)) == as_spam
    assert learn("--ham", file) == {"ham": 1}
    assert activity.recent(str(state))["corrected to ham"] == 1
    assert verdict(state, mail(1)).verdict == "ham"
    assert learn("--forget", file, saved(mail(2), "other")) == {"forgotten": 1, "unknown": 1}
    assert verdict(state, mail(1)) == before


def test_our_subject_tag_is_neither_identity_nor_evidence(learn, state):
    configure(subject_tag="Werbung »")
    copy = tagged(state, mail(1) + GTUBE, subject_tag="Werbung »")
    assert b"Subject: Note" not in copy
    learn("--ham", saved(copy))
    assert labels(state) == {"Note 1": "ham"}
    assert learn("--forget", saved(mail(1) + GTUBE)) == {"forgotten": 1}


def test_one_command_learns_a_maildir(learn, run, state, tmp_path):
    junk = [mail(2), mail(1), gzip.compress(mail(6))[:20]]
    root = maildir(tmp_path / "M", inbox=[mail(1)], Junk=junk, Trash=[mail(3)], Drafts=[mail(4)])
    maildir(root, Archive=[mail(5)])
    assert learn(root) == {"ham": 2, "spam": 1, "other_label": 1, "unreadable": 1}
    assert labels(state) == {"Note 1": "ham", "Note 2": "spam", "Note 5": "ham"}
    heads = open_store(state).heads()
    assert run("learn", root).startswith("3 already known, 1 left out")
    assert open_store(state).heads() == heads


def test_a_flag_does_not_overrule_the_folders_below_a_maildir(learn, state, tmp_path):
    root = maildir(tmp_path / "M", inbox=[mail(1)], Junk=[mail(2)])
    assert learn("--ham", root) == {"ham": 1, "other_label": 1}
    assert learn("--ham", root / ".Junk") == {"ham": 1}
    assert learn("--forget", root) == {"forgotten": 2}


def test_mail_that_our_verdict_filed_teaches_nothing(learn, state, tmp_path):
    flagged = [tagged(state, mail(number) + GTUBE) for number in range(3)]
    passed = [tagged(state, mail(number)) for number in (3, 4)]
    unmarked = mail(5)
    flagged[0] = tagged(tmp_path / "another host", mail(0) + GTUBE)
    root = maildir(
        tmp_path / "M", inbox=[flagged[1], passed[0]], Junk=[flagged[0], passed[1], unmarked]
    )
    saved(flagged[2], root / "new" / "unread")
    assert learn(root) == {"own_verdict": 3, "ham": 1, "spam": 2}
    assert labels(state) == {"Note 1": "ham", "Note 4": "spam", "Note 5": "spam"}
    (root / "cur" / "0000.inbox:2,S").rename(root / ".Junk" / "cur" / "back:2,S")
    assert learn(root) == {"own_verdict": 3, "spam": 1, "known": 2}
    assert learn("--spam", root / ".Junk") == {"spam": 1, "known": 3}


def test_a_maildir_over_the_cap_teaches_its_newest_mail(learn, state, tmp_path):
    configure(max_lessons_per_user=3)
    root = maildir(tmp_path / "M", inbox=map(mail, (4, 0, 2)), Junk=map(mail, (3, 1)))
    for path in root.rglob("*:2,S"):
        arrival = int(path.read_text().partition("Note ")[2][0])
        os.utime(path, (arrival, arrival))
    assert learn(root) == {"ham": 2, "spam": 1, "too_old": 2}
    assert list(labels(state)) == ["Note 2", "Note 3", "Note 4"]


def test_every_kind_of_source_is_learned(learn, state, tmp_path):
    separator = b"From a@example.org Mon Jan  4 10:00:00 2021\n"
    (tmp_path / "sorted" / "ham").mkdir(parents=True)
    saved(mail(1), "sorted/ham/1")
    saved(mail(2), "two")
    sources = [
        "sorted",
        saved(b"spam two\n", "mail.index"),
        saved(b"\n".join(separator + mail(number) for number in (3, 4)), "spam.mbox"),
        saved(b"label,text\nham,see you at noon\nspam,claim a prize\n", "rows.csv"),
    ]
    assert learn(*sources) == {"ham": 2, "spam": 4}
    assert hamwise("learn", "--spam", "-", stdin=mail(3)).stdout == b"1 already known\n"


def test_several_jobs_learn_the_same_log_as_one(state, tmp_path):
    root = maildir(tmp_path / "M", inbox=[mail(number, 3) for number in range(1100)])
    for jobs in 1, 2:
        hamwise("learn", root, "--jobs", jobs, "--state", tmp_path / str(jobs))
    assert logs(open_store(tmp_path / "1")) == logs(open_store(tmp_path / "2"))
    assert open_store(tmp_path / "2").heads()[""].position == 1100


@pytest.mark.parametrize(
    "raw",
    [
        lambda: b"",
        lambda: b"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\nJVBERi0=\n",
        lambda: b"Subject: a\n\n" + b"w" * 40_000,
        lambda: mail(1) + b"a line of text\n" * 1_700_000,
    ],
    ids=["empty", "attachment", "giant word", "25 MB"],
)
def test_odd_and_large_mail_is_learned(learn, state, raw):
    assert learn("--spam", saved(raw())) == {"spam": 1}
    assert open_store(state).counts()[""].bytes < 10_000


def test_bad_calls_name_the_remedy_and_teach_nothing(run, state, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "--spam or --ham" in run("learn", saved(mail(1)), code=os.EX_USAGE)
    assert "no such" in run("learn", "--ham", "message", "gone", code=os.EX_NOINPUT)
    assert "no messages" in run("learn", "empty", code=os.EX_DATAERR)
    table = saved(b"label,text\nsport,a late goal\n", "rows.csv")
    assert "--relabel" in run("learn", table, code=os.EX_DATAERR)
    assert "--user" in run("lessons", "erase", code=os.EX_USAGE)
    assert "--site" in run("lessons", "erase", "--user", "", code=os.EX_USAGE)
    assert open_store(state).heads() == {}


def test_a_user_is_taught_listed_and_erased_under_any_spelling(learn, run, state):
    configure(local_domains=["example.net"], aliases={"sales@example.net": "bob"})
    raw = mail(1).replace(b"Note 1", b"Note \x1b[2J")
    before = verdict(state, raw)
    learn("--spam", "--user", "Bob+news@Example.net", saved(raw))
    assert (verdict(state, raw, "bob").verdict, verdict(state, raw, "club")) == ("spam", before)
    assert run("lessons", "list").splitlines()[1].split() == ["0", "1", "0", "0", "bob"]
    assert run("lessons", "list", "--user", "BOB").endswith("@example.org\tNote \\x1b[2J\n")
    assert json.loads(run("lessons", "list", "--user", "bob", "--json"))["label"] == "spam"
    assert run("lessons", "erase", "--user", "sales@example.net") == "1 erased\n"
    assert verdict(state, raw, "bob") == before
    assert not [
        path for path in (state / "layers").rglob("*") if path.is_file() and path.stat().st_size
    ]
    assert b"bob" not in (state / "lessons.db").read_bytes()


def test_export_and_import_move_a_site_to_redis(run, state, server, tmp_path):
    old = open_store(tmp_path / "old")
    old.teach([lesson(2), lesson(1, "ham"), lesson(1, user="bob")])
    run("lessons", "export", "--state", "old", "--output", "all.jsonl")
    assert stat.S_IMODE(os.stat("all.jsonl").st_mode) == 0o600
    configure(store=server.url)
    assert run("lessons", "import", "all.jsonl") == "3 imported, 0 already known\n"
    assert verdict(state, mail(1), "bob").verdict == "spam"
    run("lessons", "list", "--state", "other")
    assert logs(open_store(tmp_path / "other")) == logs(old)
    assert run("lessons", "erase", "--all", "--json") == '{"erased": 3}\n'
    assert run("lessons", "list", "--state", "other", "--json") == ""


def test_an_import_takes_over_one_users_lessons_and_a_bad_one_changes_nothing(run, state):
    open_store(state).teach([lesson(1, user="bob"), lesson(2)])
    export = hamwise("lessons", "export", "--user", "bob").stdout
    cut = saved(export[: export.rindex(b"{")])
    assert "cut short" in run("lessons", "import", cut, "--user", "club", code=os.EX_DATAERR)
    assert labels(state, "club") == {}
    hamwise("lessons", "import", "-", "--user", "Club", stdin=export)
    assert labels(state, "club") == {"Note 1": "spam"}


def test_learning_succeeds_while_redis_is_down(state, server):
    configure(store=server.url)
    server.kill()
    done = hamwise("learn", "--spam", "-", stdin=mail(1))
    assert b"wait on disk" in done.stderr
    assert b"s3cret" not in done.stderr
    assert verdict(state, mail(1)).verdict == "spam"


def test_mail_flows_past_a_damaged_store(run, state):
    state.mkdir()
    saved(b"rubbish" * 1000, state / "lessons.db")
    assert "is damaged" in run("learn", "--spam", saved(mail(1)), code=os.EX_IOERR)
    assert b"X-Spam-Flag: YES" in hamwise("filter", stdin=mail(1) + GTUBE).stdout
    assert (state / "lessons.db").read_bytes() == b"rubbish" * 1000


def test_root_leaves_the_state_private_and_its_owners(learn, state, server):
    need_root()
    configure(store=server.url)
    state.mkdir(0o700)
    os.chown(state, 65534, 65534)
    learn("--spam", saved(tagged(state, mail(1))))
    found = {path.name: path.stat() for path in state.rglob("*")}
    assert {"lessons.db", "lessons.lock", "layers"} <= found.keys()
    for name, status in found.items():
        assert (status.st_uid, status.st_gid, status.st_mode & 0o77) == (65534, 65534, 0), name


def test_a_running_daemon_uses_a_lesson_from_the_command_line(learn, url, tmp_path):
    """With Redis, the command runs on another host."""
    configure(store=url)
    address = "127.0.0.1", free_port()
    with daemon("--spamd", "{}:{}".format(*address)) as running:
        assert probability(spamd(address, "PROCESS", mail(1)).body) < 0.5
        learn("--spam", saved(mail(1)), "--state", "other" if url else "state")
        wait_until(lambda: probability(spamd(address, "PROCESS", mail(1)).body) > 0.9)
        assert "s3cret" not in running.log()


def test_an_export_goes_through_a_link_or_a_pipe_and_leaves_it_in_place(run, tmp_path):
    os.mkfifo("pipe")
    os.symlink("target", "link")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        for name in "pipe", "link":
            run("lessons", "export", "--output", name)
        assert pipe.read() == (tmp_path / "target").read_text() == run("lessons", "export")
    assert (tmp_path / "pipe").is_fifo()
    assert (tmp_path / "link").is_symlink()
