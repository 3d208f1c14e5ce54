"""Small made-up corpora, and the command line run in this process."""

import csv
import json
import random

from classifier.corpus.document import text_document
from classifier.study import setup
from classifier.study.corpus import Corpus
from hamwise.cli import main

TOPICS = {
    "garden": "soil seed compost rose prune weed hedge shovel bloom mulch tulip lawn",
    "kitchen": "oven flour simmer onion whisk butter dough skillet broth roast ladle spice",
    "sailing": "mast keel harbour tack rudder anchor breeze hull knot tide berth jib",
}
MAIL = {
    "ham": "agenda minutes review draft budget lunch build patch schedule notes invoice report",
    "spam": "winner prize pills cheap casino bonus urgent lottery loan miracle claim jackpot",
}
FILLER = "the a of and to with for today again some very that one more"


def texts(topics=TOPICS, each=30, seed=0, noise=0.15, length=12):
    """(label, text) pairs. `noise` is the share of words that come from any topic."""
    chance, everything = random.Random(seed), " ".join(topics.values())

    def word(label):
        pool = chance.choices([everything, FILLER, topics[label]], [noise, 0.3, 0.7 - noise])[0]
        return chance.choice(pool.split())

    labels = [label for _ in range(each) for label in topics]
    return [(label, " ".join(word(label) for _ in range(length))) for label in labels]


def documents(pairs):
    return [text_document(f"row {at}", label, text) for at, (label, text) in enumerate(pairs)]


def corpus(pairs, test=None):
    return Corpus(documents(pairs), test and documents(test))


def chosen(phrase):
    return setup.resolve(setup.parse_choices(phrase))


def table(path, pairs):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("label", "text"), *pairs])
    return path


def message(text):
    return f"From: sender@example.org\nSubject: {text[:15]}\n\n{text}\n".encode()


def folders(root, pairs, names=None):
    for at, (label, text) in enumerate(pairs):
        folder = root / (names or {}).get(label, label)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{at:03}").write_bytes(message(text))
    return root


def run(capsys, *arguments, code=0):
    """What it printed: to standard output, or to standard error if it is to fail."""
    assert main([*map(str, arguments)]) == code, capsys.readouterr().err
    printed = capsys.readouterr()
    return printed.err if code else printed.out


def run_json(capsys, *arguments):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(run(capsys, *arguments, "--json"), parse_constant=refuse)
