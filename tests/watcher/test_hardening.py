"""Settling must not harden the filter's mistakes: no life ends worse than with corrections only.

The mail is made from the shipped examples, each message from halves of two of them.
"""

import random
from functools import cache

import pytest

from benchmarks.watcher_lived import USERS, live
from milter.filtering.screening import Screener
from milter.settings import Settings
from tests.support.programs import ROOT

DAYS, A_DAY = 42, 6


@cache
def texts(label):
    rows = [line.split("\t") for line in (ROOT / "examples/en.tsv").read_text().splitlines()]
    return [row[-1].split() for row in rows if row[0] == label]


def message(chance, words, sender=None):
    sender = sender or f"mail@{chance.getrandbits(32):x}.example"
    head = f"From: {sender}\nTo: bob@example.org\nSubject: {' '.join(words[:4])}\n"
    return f"{head}Message-ID: <{chance.random()}@example.net>\n\n{' '.join(words)}\n".encode()


def background(chance):
    """A third of it has words of the other kind as well, and so gives cause for mistakes."""
    for _ in range(DAYS * A_DAY):
        label, other = chance.sample(["ham", "spam"], 2)
        words = chance.choice(texts(label)[:12])
        noise = chance.choice(texts(other))[: chance.choice([0, 0, 40])]
        yield label, message(chance, words[: len(words) // 2] + noise)


def series(chance, low, high, sender=None):
    """One message a day on one theme, which the shipped model scores between the two bounds."""
    scorer = Screener(Settings()).scorer
    for bad, good in zip(texts("spam")[20:], texts("ham")[20:], strict=False):
        drafts = [
            message(chance, bad[:30] + chance.sample(good, min(len(good), count % 60)), sender)
            for count in range(180)
        ]
        verdicts = scorer.score(drafts, "").verdicts
        fit = [d for d, v in zip(drafts, verdicts, strict=True) if low < v.probability < high]
        if len(fit) >= DAYS:
            return fit[:DAYS]
    raise AssertionError("no examples give such a series")


def newsletter(chance):
    return [("ham", raw) for raw in series(chance, 0.9, 1, "news@club.example")]


def campaign(chance):
    return [("spam", raw) for raw in series(chance, 0.3, 0.9)]


@pytest.mark.parametrize(
    ("habits", "daily"),
    [
        pytest.param(USERS["never opens Junk"], None, id="never opens Junk"),
        pytest.param(USERS["never reports"], None, id="never reports"),
        pytest.param(USERS["a month away"], None, id="a month away"),
        pytest.param(USERS["lazy"]._replace(blind=range(21)), newsletter, id="junked for weeks"),
        pytest.param(USERS["lazy"], campaign, id="a slow campaign"),
    ],
)
def test_no_life_ends_worse_than_with_corrections_only(habits, daily, monkeypatch):
    monkeypatch.setattr("milter.mailboxes.maildir.watcher._TICK", 0.002)
    chance = random.Random(1)
    mail = list(background(chance))
    if daily:
        mail[::A_DAY] = daily(chance)
    corrected, settled = (
        live(
            mail,
            habits,
            a_day=A_DAY if daily or habits.away else 3 * A_DAY,
            looks=1,
            model="",
            learn_settled=settles,
        )
        for settles in (False, True)
    )
    assert sum(corrected) >= 5, "the life must give cause for mistakes"
    assert settled.junked <= corrected.junked and sum(settled) <= sum(corrected)
