"""Reproduce the published studies, and print their table in Markdown.

    python benchmarks/studies.py CORPUS_FOLDER [--only NAME] [--plots docs/studies]

Set-ups are phrases as `hamwise compare --setup` takes them. Where there are several candidates,
folds of the training documents choose among them, and the test set has no say.
"""

import argparse
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from statistics import mean

from classifier.corpus import tables
from classifier.corpus.document import Document
from classifier.corpus.sources import Sources
from classifier.study import experiment, inspection, setup
from classifier.study.charts import Chart, Series
from classifier.study.corpus import Corpus
from classifier.study.evaluation import folds

Row = tuple[str, str, str, str]  # study, published, ours, set-up
Results = Iterator[Row | tuple[str, Chart]]

JOBS = len(os.sched_getaffinity(0))
RAW = "text=raw tokens=whitespace"
WHOLE_MAIL = f"weighted {RAW} strip=verdicts characters=0"
BARE = "strip=headers+quotes+signatures"
FOUR_GROUPS = "atheism", "graphics", "religion", "space"
ACCURACY = "Accuracy (%)"


class Bench:
    """Training documents with a test set, or else with ten folds."""

    def __init__(self, train: Iterable[Document], test: Iterable[Document] | None = None) -> None:
        self.corpus = corpus = Corpus(train, test, jobs=JOBS)
        apart = [folds.Split(corpus.labelled, corpus.test)]
        self.splits = apart if len(corpus.test) else folds.stratified(corpus.labels, 10)

    def accuracy(self, phrase: str, splits: Sequence[folds.Split] = ()) -> float:
        return 100 * experiment.test(self.corpus, resolve(phrase), splits or self.splits).accuracy

    def choose(self, phrases: Sequence[str]) -> str:
        inner = folds.stratified(self.corpus.labels[self.corpus.labelled], 5)
        return max(phrases, key=lambda phrase: self.accuracy(phrase, inner))

    def row(self, study: str, published: str, *phrases: str) -> Row:
        ours = " / ".join(f"{self.accuracy(phrase):.2f}" for phrase in phrases)
        return study, published, ours, " / ".join(f"`{phrase}`" for phrase in phrases)

    def curve(self, name: str, phrase: str, values: Sequence[float]) -> Series:
        return Series(name, [(value, self.accuracy(f"{phrase}={value}")) for value in values])

    def by_vocabulary(self, name: str, phrase: str, values: Sequence[float]) -> Series:
        setups = [resolve(f"{phrase}={value}") for value in values]
        results = experiment.test_each(self.corpus, setups, self.splits)
        return Series(name, [(one.vocabulary, 100 * one.accuracy) for one in results])


def resolve(phrase: str) -> setup.Setup:
    return setup.resolve(setup.parse_choices(phrase))


def documents(path: Path) -> list[Document]:
    return list(Sources().documents([str(path)]))


def automarker(folder: Path) -> Results:
    agree = []
    for listing in sorted(folder.rglob("sampletesting.txt")):
        cases = re.findall(r"filter (\S+) (\S+)\s+OUT \w+\s+//.*= (\S+)", listing.read_text())
        for train, test, printed in cases:
            corpus = Corpus(documents(listing.parent / train))
            model, _ = experiment.train(corpus, resolve("textbook"))
            ours = -model.log_odds([(listing.parent / test).read_bytes()])[0]
            agree.append(Decimal(ours).quantize(Decimal(printed)) == Decimal(printed))
    ours = f"{sum(agree)} agree to their digits"
    yield "Automarker log likelihoods", f"{len(agree)} values", ours, "`textbook`"
    bench = Bench(documents(folder / "train"))
    shuffles = [folds.stratified(bench.corpus.labels, 10, seed) for seed in range(3)]
    # The second is the set-up that course-spam's training folds choose.
    for phrase in "weighted", f"{WHOLE_MAIL} cost=3":
        ours = ", ".join(f"{bench.accuracy(phrase, splits):.2f}" for splits in shuffles)
        yield "Automarker, 10-fold, shuffled three ways", "96.0", ours, f"`{phrase}`"


def course_spam(folder: Path) -> Results:
    bench = Bench(documents(folder / "train"), documents(folder / "test"))
    bayes = [
        bench.choose([f"{learner} {RAW} smoothing={amount}" for amount in (1, 0.1, 0.01, 0.001)])
        for learner in ("bernoulli", "multinomial")
    ]
    yield bench.row("Course spam: Bayes on presence / counts", "98.2 / 98.79", *bayes)
    yield bench.row("Course spam without the leaking header", "", "weighted")
    cases = [
        f"{WHOLE_MAIL} fold-case={case} cost={cost}" for case in ("yes", "no") for cost in (0.5, 3)
    ]
    yield bench.row("The same, on raw text with all its other headers", "", bench.choose(cases))
    trees = [
        bench.choose([f"tree values={values} {RAW} drop-rare={rare}" for rare in (0, 2, 5, 10, 20)])
        for values in ("presence", "frequency")
    ]
    models = [experiment.train(bench.corpus, resolve(tree))[0] for tree in trees]
    roots = {inspection.tree_levels(m, m.fitted.predictor, 0)["word"] for m in models}
    study = f"Course spam: tree on presence / frequency, rooted at `{'`, `'.join(sorted(roots))}`"
    yield bench.row(study, "98.63 / 97.96", *trees)
    unleaked = [f"{tree} strip=verdicts" for tree in trees]
    yield bench.row("The same trees without the leaking header", "", *unleaked)


def newsgroups(folder: Path) -> Results:
    train, test = documents(folder / "train"), documents(folder / "test")
    yield Bench(train, test).row("Newsgroups, all labels", "80.03 (a linear SVM: 86.2)", "weighted")
    four = [[one for one in part if one.label in FOUR_GROUPS] for part in (train, test)]
    for name, parts, published in (
        (", ".join(FOUR_GROUPS), four, "73.85 / 72.33 (groups unknown)"),
        ("all 20", (train, test), ""),
    ):
        bench = Bench(*parts)
        amounts = 0.1, 0.03, 0.01
        bayes = bench.choose([f"multinomial {BARE} values=tfidf smoothing={x}" for x in amounts])
        study = f"Newsgroups without headers, quotes or signatures ({name}): Bayes / softmax"
        yield bench.row(study, published, bayes, f"softmax {BARE}")


def newsgroups_em(folder: Path) -> Results:
    bench = Bench(documents(folder / "train"), documents(folder / "test"))
    fractions = 0, 0.01, 0.1, 0.2, 0.3, 0.5
    published = 5.97, 15.63, 66.85, 75.72, 78.41, 79.7
    lines = [Series("published", list(zip(fractions, published, strict=True)))]
    for learner in "multinomial smoothing=0.1", "weighted":
        phrase = f"{learner} labelled-fraction"
        means = [
            mean(bench.accuracy(f"{phrase}={fraction} seed={seed}") for seed in range(3))
            for fraction in fractions
        ]
        lines.append(Series(learner, list(zip(fractions, means, strict=True))))
        study = f"Newsgroups, EM at fractions {', '.join(map(str, fractions))}; mean of three seeds"
        ours = ", ".join(f"{accuracy:.2f}" for accuracy in means)
        yield study, ", ".join(map(str, published)), ours, f"`{learner}`"
    yield "newsgroups-em", Chart("Labelled fraction", ACCURACY, lines)


def sentiment140(folder: Path) -> Results:
    files = sorted((folder / "train-100k").iterdir())
    rows = tables.rows(str(folder / "testdata.manual.2009.06.14.csv"))
    names = {"0": "negative", "4": "positive"}
    bench = Bench(
        [line for file in files for line in tables.lines(str(file))],
        [row._replace(label=names[row.label]) for row in rows if row.label in names],
    )
    features = "pairs=yes", "pairs=yes stem=english", "pairs=yes tokens=all characters=4"
    bayes = bench.choose([f"multinomial values=presence {more}" for more in features])
    softmax = bench.choose([f"softmax {more} cost={cost}" for more in features for cost in (1, 3)])
    study, published = "Sentiment140: Bayes / softmax", "65.46 / 60.45"
    yield bench.row(study, published, "multinomial", "softmax")
    yield bench.row("The same, tuned on folds of the training tweets", "", bayes, softmax)
    yield bench.row("Sentiment140", "", "weighted")
    held_out = [folds.held_out(bench.corpus.labels[bench.corpus.labelled], 0.2)]
    ours = " / ".join(
        f"{bench.accuracy(one, held_out):.2f}" for one in (bayes, softmax, "weighted")
    )
    yield "Sentiment140, on a held-out fifth of the training tweets", "", ours, "The last three"
    shares = 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1
    lines = [
        bench.curve(phrase.split()[0], f"{phrase} training-fraction", shares)
        for phrase in (bayes, softmax, "weighted")
    ]
    yield "sentiment140", Chart("Share of the 100,000 training tweets", ACCURACY, lines)


def sms(folder: Path) -> Results:
    bench = Bench(documents(folder / "SMSSpamCollection"))
    study = "SMS, 10-fold: 3,000 words by chi-squared / by TF-IDF"
    published = "99.0 (selected before the folds) / 96.4"
    ranked = {name: f"multinomial select={name} keep" for name in ("chi2", "tfidf")}
    yield bench.row(study, published, *(f"{phrase}=3000" for phrase in ranked.values()))
    yield bench.row("SMS, 10-fold", "", "weighted")
    sizes = 30, 100, 300, 1000, 2000, 3000, 5000, 8000
    lines = [bench.curve(f"by {name}", phrase, sizes) for name, phrase in ranked.items()]
    yield "sms", Chart("Words kept", ACCURACY, lines)


def hacker_news(folder: Path) -> Results:
    table, stop_list = str(folder / "hns_2018_2019.csv"), folder / "stopwords.txt"
    bench = Bench(*(tables.rows(table, tables.Layout(where=(f"year={y}",))) for y in (2018, 2019)))
    plain = "multinomial smoothing=0.5"
    study = "Hacker News: plain / stop list / lengths 3 to 8"
    for base in plain, f"{plain} pairs=yes":
        changes = "", f"stop-words={stop_list}", "min-length=3 max-length=8"
        ours = " / ".join(f"{bench.accuracy(f'{base} {change}'):.2f}" for change in changes)
        yield study, "98.92 / 99.06 / 97.64", ours, f"`{base}`"
    yield bench.row("Hacker News", "", "weighted")
    rare = bench.by_vocabulary("", f"{plain} drop-rare", (0, 1, 5, 10, 15, 20))
    about = "Words left after dropping counts up to 20, 15, 10, 5, 1 and 0"
    yield "hacker-news-rare", Chart(about, ACCURACY, [rare])
    common = bench.curve("", f"{plain} drop-common", (0, 0.05, 0.1, 0.15, 0.2, 0.25))
    yield "hacker-news-common", Chart("Most frequent share of words dropped", ACCURACY, [common])


# Each study, and its folder.
STUDIES = {
    "automarker": (automarker, "automarker"),
    "course-spam": (course_spam, "course-spam"),
    "newsgroups": (newsgroups, "newsgroups"),
    "newsgroups-em": (newsgroups_em, "newsgroups"),
    "sentiment140": (sentiment140, "sentiment140"),
    "sms": (sms, "sms"),
    "hacker-news": (hacker_news, "hacker-news"),
}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder that holds studies/")
    parser.add_argument("--only", choices=STUDIES, action="append")
    parser.add_argument("--plots", type=Path, help="a folder for the curves")
    args = parser.parse_args(argv)
    print("| Study | Published (%) | hamwise (%) | Set-up |\n|---|---|---|---|")
    for study, folder in map(STUDIES.get, args.only or STUDIES):
        for result in study(args.corpora / "studies" / folder):
            if not isinstance(result[1], Chart):
                print("|", " | ".join(result), "|", flush=True)
            elif args.plots:
                args.plots.mkdir(parents=True, exist_ok=True)
                (args.plots / f"{result[0]}.svg").write_bytes(result[1].image("svg"))
    return 0


if __name__ == "__main__":
    sys.exit(main())
