"""Made-up mail and lessons for the tests of learning."""

import os
import random

from classifier.lessons.lesson import Lesson
from tests.support.daemon import toml


def mail(number, words=40):
    """Each number has its own words, which no model has seen."""
    chance = random.Random(number)
    text = " ".join("".join(chance.choices("bcdfghklmnprstvz", k=9)) for _ in range(words))
    return (
        f"From: sender{number}@example.org\nTo: office@example.net\nSubject: Note {number}\n"
        f"Date: Mon, 4 Jan 2021 10:00:00 +0000\nMessage-ID: <{number}@example.org>\n\n{text}\n"
    ).encode()


def lesson(number, label="spam", user="", words=40):
    return Lesson.of(user, label, mail(number, words))


def logs(store):
    return {user: list(store.lessons(user)) for user in store.heads()}


def configure(**settings):
    with open(os.environ["HAMWISE_CONFIG"], "w") as file:
        file.writelines(f"{k} = {toml(v)}\n" for k, v in ({"model": "none"} | settings).items())


def letter(sender, number=0, *headers):
    """As `mail`, from that sender."""
    start = "".join(f"{line}\n" for line in (f"From: {sender}", *headers))
    return start.encode() + mail(number).partition(b"\n")[2]


def maildir(root, **folders):
    """`folders` maps "inbox" or a folder's name to its messages, which have all been read."""
    for name, raws in ({"inbox": []} | folders).items():
        folder = root if name == "inbox" else root / f".{name}"
        for part in "cur", "new", "tmp":
            (folder / part).mkdir(parents=True, exist_ok=True)
        for count, raw in enumerate(raws):
            (folder / "cur" / f"{count:04}.{name}:2,S").write_bytes(raw)
    return root
