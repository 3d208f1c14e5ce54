import asyncio
import os
import pwd
import re
import threading
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.errors import HamwiseError
from classifier.scoring.verdict import judge
from milter.filtering.outcomes import REQUIRED, points
from milter.filtering.tagging import tag
from tests.support.doors import HAM, SPAM, failing, forged
from tests.support.programs import hamwise, need_root


def scoring(screener, log_odds):
    score, verdict = screener.scorer.score, judge(log_odds, screener.settings.threshold)
    screener.scorer.score = lambda *arguments: score(*arguments)._replace(verdicts=[verdict])
    return screener


@pytest.mark.parametrize(
    ("log_odds", "stars", "status", "mark"),
    [
        (-3, "", "No, score=-0.2 required=5.0", "ham; probability=0.047426"),
        (1, "***", "No, score=3.8 required=5.0", "unsure; probability=0.731059"),
        (2.19, "****", "No, score=4.9 required=5.0", "unsure; probability=0.899348"),
        (2.2, "*****", "Yes, score=5.0 required=5.0", "spam; probability=0.900250"),
    ],
)
def test_headers(screener_with, log_odds, stars, status, mark):
    outcome = scoring(screener_with(threshold=0.9), log_odds).screen(HAM, door="test")
    flag = [("X-Spam-Flag", "YES")] if status.startswith("Yes") else []
    assert outcome.headers[:-1] == [*flag, ("X-Spam-Level", stars), ("X-Spam-Status", status)]
    assert re.fullmatch(mark + "; seal=[0-9a-f]{24}", dict(outcome.headers)["X-Hamwise"])


@given(st.floats(-1e9, 1e9), st.floats(0.5, 1))
def test_the_score_reaches_five_exactly_for_spam(log_odds, threshold):
    verdict = judge(log_odds, threshold)
    assert (points(verdict, threshold) >= REQUIRED) == (verdict.verdict == "spam")


def test_by_default_the_worst_spam_is_only_tagged(screener_with):
    outcome = screener_with().screen(SPAM, door="test")
    assert (outcome.verdict.verdict, outcome.action, outcome.subject_tag) == ("spam", "deliver", "")


@pytest.mark.parametrize(("log_odds", "action"), [(3, "deliver"), (6, "quarantine"), (9, "reject")])
def test_every_action_keeps_the_flag(screener_with, log_odds, action):
    screener = screener_with(
        threshold=0.9, quarantine_above=0.99, reject_above=0.999, subject_tag="[SPAM]"
    )
    outcome = scoring(screener, log_odds).screen(HAM, door="test")
    assert (outcome.action, outcome.subject_tag) == (action, "[SPAM]")
    assert ("X-Spam-Flag", "YES") in outcome.headers


@pytest.mark.parametrize(("on_error", "action"), [("pass", "deliver"), ("defer", "defer")])
def test_unscored_mail_follows_the_setting_and_is_reported(screener_with, on_error, action):
    screener = screener_with(on_error=on_error)
    screener.scorer.score = failing
    outcome = screener.screen(HAM, door="test", id="A1")
    assert outcome == (None, action, [("X-Hamwise", "unscored")], "")
    [seen] = screener.seen
    assert (seen.door, seen.id, str(seen.error)) == ("test", "A1", "a fault in the scorer")


def test_a_score_that_is_no_number_is_no_score(screener_with):
    assert scoring(screener_with(), float("nan")).screen(HAM, door="test").verdict is None


def test_a_failing_observer_stops_nothing(screener_with):
    screener = screener_with()
    screener.observers.insert(0, failing)
    assert screener.screen(HAM, door="test").verdict
    assert len(screener.seen) == 1


def test_eight_bit_headers_and_recipients_get_a_verdict(screener_with):
    raw = b"Subject: " + bytes(range(14, 256)) + b"\n" + SPAM
    outcome = screener_with().screen(raw, ["\udcff\ufffd@\n"], door="test")
    assert outcome.verdict.verdict == "spam"


def test_forgeries_do_not_move_the_score(screener_with):
    screener = screener_with(model="")
    assert screener.screen(forged(HAM), door="test") == screener.screen(HAM, door="test")


@pytest.mark.parametrize(
    "raw",
    [SPAM, b"A title\n" + forged(SPAM), SPAM.partition(b"\n\n")[2], SPAM.replace(b"Subject", b"X")],
)
@pytest.mark.parametrize("subject_tag", ["", "[SPAM]"])
def test_the_seal_survives_delivery(screener_with, raw, subject_tag):
    sent = raw.replace(b"\n", b"\r\n")
    tagged = tag(sent, screener_with(subject_tag=subject_tag).screen(sent, door="test"))
    delivery = b"Return-Path: <a@example.net>\nReceived: by mx.example.org\n"
    assert screener_with().sealed(delivery + tagged.replace(b"\r\n", b"\n")).verdict == "spam"


def test_the_seal_cannot_be_forged(screener_with, tmp_path):
    screener = screener_with()
    outcome = screener.screen(HAM, door="test")
    tagged = tag(HAM, outcome)
    assert screener.sealed(tagged).verdict == "ham"
    assert screener.sealed(tag(SPAM, outcome)) is None
    assert screener.sealed(tagged + b"Buy now\n") is None
    assert screener.sealed(tagged.replace(b"Minutes", b"Buy now")) is None
    assert screener.sealed(tagged.replace(b": ham;", b": spam;")) is None
    assert screener.sealed(forged(HAM)) is None
    assert screener_with(state=str(tmp_path)).sealed(tagged) is None
    assert (tmp_path / "seal.key").stat().st_mode & 0o777 == 0o600


def test_a_key_made_by_root_belongs_to_the_state_folders_owner(screener_with, tmp_path):
    need_root()
    nobody = pwd.getpwnam("nobody").pw_uid
    os.chown(tmp_path, nobody, -1)
    screener_with(state=str(tmp_path))
    assert (tmp_path / "seal.key").stat().st_uid == nobody


def test_without_a_key_mail_is_still_tagged(screener_with, tmp_path):
    (tmp_path / "file").touch()
    screener = screener_with(state=str(tmp_path / "file" / "state"))
    outcome = screener.screen(SPAM, door="test")
    assert dict(outcome.headers)["X-Hamwise"] == "spam; probability=1.000000"
    assert screener.sealed(tag(SPAM, outcome)) is None


def test_a_failed_reload_changes_nothing(screener_with, tmp_path):
    screener = screener_with()
    settings, scorer = screener.settings, screener.scorer
    with pytest.raises(HamwiseError):
        screener.reload(replace(settings, threshold=0.6, topic_model=str(tmp_path / "missing")))
    assert (screener.settings, screener.scorer) == (settings, scorer)


def test_a_topic_model_adds_its_header(screener_with, tmp_path):
    rows = (f"réunions\tminutes of the meeting {n}\nsport\ta late goal {n}\n" for n in range(9))
    (tmp_path / "topics.tsv").write_text("label\ttext\n" + "".join(rows))
    hamwise("train", tmp_path / "topics.tsv", "--output", tmp_path / "topics")
    screener = screener_with(topic_model=str(tmp_path / "topics"))
    for raw, topic in (HAM, "=?utf-8?b?csOpdW5pb25z?="), (b"\nWhat a goal", "sport"):
        assert screener.screen(raw, door="test").headers[-1] == ("X-Hamwise-Topic", topic)


async def test_a_large_message_is_scored_off_the_event_loop(screener_with):
    screener = screener_with()
    verdicts, threads = screener.scorer.score, []

    def watched(*arguments):
        threads.append(threading.current_thread())
        return verdicts(*arguments)

    screener.scorer.score = watched
    outcome = await screener.screen_async(SPAM + b"word " * 5_000_000, door="test")
    assert outcome.verdict.verdict == "spam"
    assert threads != [threading.current_thread()]


async def test_a_steady_stream_is_scored_in_batches_and_never_waits_for_its_end(screener_with):
    screener, tasks = screener_with(model=""), []
    score, sizes = screener.scorer.score, []
    screener.scorer.score = lambda raws, *rest: sizes.append(len(raws)) or score(raws, *rest)
    for _ in range(40):  # one a turn, as the loop accepts connections
        tasks.append(asyncio.create_task(screener.screen_async(HAM, door="test")))
        await asyncio.sleep(0)
    assert tasks[0].done()
    await asyncio.gather(*tasks)
    assert sizes == [16, 16, 8]


async def test_messages_that_arrive_together_keep_their_own_outcomes(screener_with):
    screener = screener_with(model="")
    verdicts, sizes = screener.scorer.score, []

    def fussy(raws, *rest):
        sizes.append(len(raws))
        return failing() if b"bad" in raws else verdicts(raws, *rest)

    screener.scorer.score = fussy
    mail = [(HAM + b"offer%d " % n * n, [f"user{n % 2}"]) for n in range(40)] + [(b"bad", [])]
    together = await asyncio.gather(*(screener.screen_async(*m, door="test") for m in mail))
    assert max(sizes) > 1
    assert [seen.user for seen in screener.seen[:4]] == ["user0", "user1"] * 2
    assert together == [screener.screen(*m, door="test") for m in mail]
    assert [outcome.verdict is None for outcome in together] == [False] * 40 + [True]
