"""Commands, the Python API and replay read the same mail, and give it the same score."""

import json
import os
import subprocess

import pytest

import hamwise as api
from classifier import loading
from tests.layers.mailbox import mail, many, near_copy
from tests.support.programs import HAMWISE, hamwise


@pytest.fixture
def settings(tmp_path):
    def write(text):
        path = tmp_path / "hamwise.toml"
        path.write_text(f'state = "state"\n{text}\n')
        os.environ["HAMWISE_CONFIG"] = str(path)  # the fixture private_home puts it back

    write("")
    return write


def log_odds(raw, *flags):
    return json.loads(hamwise("classify", "--json", "-", *flags, stdin=raw).stdout)["log_odds"]


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_the_api_has_the_lessons_that_were_taught_with_an_authserv_id(settings, tmp_path):
    settings('authserv_id = "mx.example.net"')
    raw = mail("club", 0)
    hamwise("learn", "--spam", "-", stdin=raw)
    verdict = api.load(state=tmp_path / "state").classify(raw)
    assert (verdict.verdict, verdict.log_odds) == ("spam", log_odds(raw))


def test_reading_commands_count_lessons_under_any_model_and_write_nothing(settings, tmp_path):
    (spam := tmp_path / "spam-1.eml").write_bytes(mail("club", 0))
    hamwise("learn", spam)
    before = snapshot(tmp_path / "state")
    for number, command in enumerate(("evaluate", "explain", "classify", "status")):
        other = loading.load("none")
        other.bias -= number
        other.save(path := tmp_path / f"{number}.model")
        hamwise(command, "--model", path, *[spam] * (command != "status"))
    assert log_odds(spam.read_bytes(), "--model", path) >= 5
    assert api.load(path, state=tmp_path / "state").classify(spam.read_bytes()).verdict == "spam"
    hamwise("doctor")
    assert snapshot(tmp_path / "state") == before


def test_replay_agrees_with_classify_at_a_high_threshold(settings, tmp_path):
    settings('threshold = 0.999\nmodel = "none"')
    first, second = mail("loans", 0), near_copy(mail("loans", 0))
    (folder := tmp_path / "spam").mkdir()
    (folder / "1").write_bytes(first)
    (folder / "2").write_bytes(second)
    hamwise("evaluate", "--replay", folder, "--scores", tmp_path / "scores")
    replayed = json.loads((tmp_path / "scores").read_text().splitlines()[1])
    hamwise("learn", "--spam", folder / "1")
    assert replayed["verdict"] == "spam"
    assert replayed["log_odds"] == pytest.approx(log_odds(second))


@pytest.mark.parametrize(
    ("inbox", "junk", "separator"),
    [("", ".Junk", ";"), (".INBOX", ".Junk", ":"), ("Maildir", "Maildir/.Junk", ":")],
)
def test_learn_reads_each_layout_that_the_watcher_does(settings, tmp_path, inbox, junk, separator):
    files = [(inbox, "S", "club"), (inbox, "ST", "pills"), (junk, "S", "loans")]
    for number, (folder, flags, topic) in enumerate(files):
        for part in "cur", "new", "tmp":
            (tmp_path / "home" / folder / part).mkdir(parents=True, exist_ok=True)
        name = f"{number}.host{separator}2,{flags}"
        (tmp_path / "home" / folder / "cur" / name).write_bytes(mail(topic, 0))
    assert hamwise("learn", tmp_path / "home").stdout == b"1 learned as ham, 1 learned as spam\n"


def test_our_subject_tag_is_no_evidence(settings):
    settings('subject_tag = "Unwanted offer:"')
    raw = mail("club", 0)
    assert log_odds(raw.replace(b"Subject: ", b"Subject: Unwanted offer: ")) == log_odds(raw)


def test_train_reads_a_pipe_once(tmp_path):
    rows = [
        f"{topic}\t{raw.splitlines()[7].decode()}\n" for topic in "ab" for raw in many(topic, 4)
    ]
    (tmp_path / "t.tsv").write_text("label\ttext\n" + "".join(rows))
    script = f"{HAMWISE} train <(cat t.tsv) --label-column label --json -o model"
    printed = subprocess.check_output(["bash", "-c", script], cwd=tmp_path)
    assert json.loads(printed)["trained_on"] == {"a": 4, "b": 4}
