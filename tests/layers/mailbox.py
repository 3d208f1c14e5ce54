"""One made-up mailbox, whose ham and spam share a recipient, a route and a list's footer."""

import random
from functools import cache

import numpy as np

from classifier import loading
from classifier.features import groups
from classifier.features.extract import extract
from classifier.labels import HAM_SPAM
from classifier.lessons.lesson import Lesson
from classifier.lessons.opening import open_store
from classifier.mail.identity import identity
from classifier.mail.message import read
from classifier.scoring.scorer import Scorer
from classifier.training import mail_training


@cache
def _words(topic, count=300):
    chance = random.Random(topic)
    return ["".join(chance.choices("abdeiklmnoprstu", k=7)) for _ in range(count)]


FOOTER = " ".join(_words("footer", 120))
_COMMON = _words("common")


def mail(topic, number, words=80):
    """Half its words are those of its topic."""
    chance = random.Random(f"{topic} {number}")
    own = _words(topic)
    text = " ".join(chance.choice(chance.choice([own, _COMMON])) for _ in range(words))
    return (
        "Received: from lists.example.org (lists.example.org [192.0.2.7]) by mx.example.net\n"
        f"From: member{chance.randrange(10**9)}@example.org\nTo: office@example.net\n"
        f"List-Id: <talk.example.org>\nMessage-ID: <{topic}.{number}@example.org>\n"
        f"Subject: [talk] {' '.join(chance.choices(own, k=3))}\n\n{text}\n-- \n{FOOTER}\n"
    ).encode()


def many(topic, count, start=0, words=80):
    return [mail(topic, number, words) for number in range(start, start + count)]


def near_copy(raw):
    """Sent again to someone else, with a greeting and a few other words."""
    head, body = raw.split(b"\n\n", 1)
    words = body.split(b" ")
    words[10:13] = b"quite", b"another", b"phrase"
    head = head.replace(b"office@", b"sales@").replace(b"Message-ID: <", b"Message-ID: <again.")
    return head + b"\n\nDear customer 4711, " + b" ".join(words)


@cache
def base_model():
    """It knows "work" for ham and "pills" for spam, and nothing of the list."""
    raws = [raw.split(b"\n-- ")[0] for raw in many("work", 60, 9000) + many("pills", 60, 9000)]
    features = extract([read(raw) for raw in raws], groups.PORTABLE)
    return mail_training.fit(features, np.arange(120) >= 60)


class Site:
    def __init__(self, state, base=None, **options):
        self.state = state
        self.store = open_store(state)
        self.scorer = Scorer(base or loading.load("none"), str(state), **options)

    def teach(self, label, raws, user=""):
        self.store.teach(Lesson.of(user, label, raw) for raw in raws)
        self.scorer.refresh()

    def infer(self, label, raws, user=""):
        packed = self.scorer.hashed([read(raw) for raw in raws])
        self.store.teach(
            Lesson(user, identity(raw), label, one, inferred=True)
            for raw, one in zip(raws, packed, strict=True)
        )
        self.scorer.refresh()

    def teach_both(self, ham, spam, user=""):
        """In turns."""
        self.store.teach(
            Lesson.of(user, label, raw)
            for pair in zip(ham, spam, strict=True)
            for label, raw in zip(HAM_SPAM, pair, strict=True)
        )
        self.scorer.refresh()

    def forget(self, raws, user=""):
        self.store.forget(user, [Lesson.of(user, "ham", raw).identity for raw in raws])
        self.scorer.refresh()

    def scores(self, raws, user=""):
        return [verdict.log_odds for verdict in self.scorer.verdicts(raws, user)]

    def verdicts(self, raws, user=""):
        return {verdict.verdict for verdict in self.scorer.verdicts(raws, user)}

    def files(self):
        return sorted(path for path in (self.state / "layers").rglob("*") if path.is_file())
