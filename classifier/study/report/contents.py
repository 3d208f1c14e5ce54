"""Running the report's experiments and putting their results into words.

Every set-up that is compared statistically is fixed beforehand. The curves only describe, so no
figure is flattered by having been chosen on its own test documents.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from classifier.scoring.verdict import DEFAULT_THRESHOLD
from classifier.study import experiment, inspection, setup
from classifier.study.charts import Chart, Series
from classifier.study.corpus import Corpus
from classifier.study.evaluation import display, metrics, significance
from classifier.study.evaluation.display import percent
from classifier.study.evaluation.folds import Split
from classifier.study.evaluation.predictions import Predictions
from classifier.study.report.blocks import Block, Heading, Paragraph, Table
from classifier.study.setup import Choices, Setup

_STEPS = {
    "Keep case": "fold-case=no",
    "Keep punctuation": "tokens=all",
    "English stop list": "stop-words=english",
    "English stemming": "stem=english",
    "Words of 3 to 8 letters": "min-length=3 max-length=8",
    "Drop words seen once": "drop-rare=1",
    "Drop the most frequent 5%": "drop-common=0.05",
    "Strip digits": "strip=digits",
    "Add word pairs": "pairs=yes",
    "Presence, not counts": "values=presence",
    "TF-IDF, not counts": "values=tfidf",
}
_MAIL_STEPS = {
    "Strip headers": "strip=headers",
    "Strip headers, quotes and signatures": "strip=headers+quotes+signatures",
}
_MOST_IN_MATRIX = 20  # classes


class Study:
    """`shared` holds the user's own settings, which every set-up starts from."""

    def __init__(
        self, corpus: Corpus, splits: Sequence[Split], method: str, shared: Choices, rival: str
    ) -> None:
        self.corpus, self.splits, self.method = corpus, splits, method
        self.shared, self.rival = shared, rival
        self._results: dict[Setup, Predictions] = {}

    def blocks(self, title: str) -> list[Block]:
        parts = self._opening(), self._bayes(), self._features(), self._calibration()
        return [Heading(title, 1), *(block for part in parts for block in part)]

    def _setup(self, phrase: str) -> Setup:
        return setup.resolve({**self.shared, **setup.parse_choices(phrase)})

    def _tested(self, phrases: dict[str, str]) -> dict[str, Predictions]:
        setups = {name: self._setup(phrase) for name, phrase in phrases.items()}
        new = list(dict.fromkeys(one for one in setups.values() if one not in self._results))
        self._results.update(
            zip(new, experiment.test_each(self.corpus, new, self.splits), strict=True)
        )
        return {name: self._results[one] for name, one in setups.items()}

    def _opening(self) -> Iterator[Block]:
        results = self._tested(
            {
                "Baseline: the largest class": "majority",
                "Textbook naive Bayes": "textbook",
                "Naive Bayes on processed words": "multinomial",
                f"Other learner: {self.rival}": self.rival,
                "Weighted naive Bayes": "weighted",
            }
        )
        best = max(results, key=lambda name: results[name].accuracy)
        sizes = np.bincount(self.corpus.labels[self.corpus.labels >= 0])
        largest, share = self.corpus.classes[sizes.argmax()], percent(sizes.max() / sizes.sum())
        yield Paragraph(
            f"The corpus has {sizes.sum():,} labelled documents in {len(sizes)} classes; the "
            f"largest, {largest}, holds {share}. "
            f"Every figure is measured by {self.method}, with the same documents for each set-up. "
            "Vocabulary, feature selection and calibration are fitted on training documents alone."
        )
        if self.shared:
            given = ", ".join(f"{name} {_brief(value)}" for name, value in self.shared.items())
            yield Paragraph(f"Every set-up starts from these settings: {given.replace('_', '-')}.")
        yield Table(display.result_rows(results))
        figures = metrics.summary(results[best], DEFAULT_THRESHOLD)
        verdict = f'The most accurate is "{best}", at {percent(results[best].accuracy)}.'
        yield Paragraph(" ".join([verdict, *display.overlap_note(figures)]))

    def _bayes(self) -> Iterator[Block]:
        results = self._tested({"the baseline": "majority", "textbook naive Bayes": "textbook"})
        figures = metrics.summary(results["textbook naive Bayes"], DEFAULT_THRESHOLD)
        yield Heading("1. Naive Bayes against the baseline", 2)
        yield Paragraph(
            "The textbook classifier splits the raw text at white space and keeps case. It picks "
            "the class with the largest prior times the product of its words' probabilities, each "
            "estimated with add-one smoothing; unknown words are ignored. The baseline always "
            "answers with the largest class of the training documents."
        )
        yield _compared(results)
        yield from _by_fold(results)
        yield Heading("Errors by class", 3)
        yield Table(display.class_rows(figures))
        if len(self.corpus.classes) <= _MOST_IN_MATRIX:
            yield Table(display.confusion_rows(figures))
        yield Heading("The most telling words", 3)
        model, _ = experiment.train(self.corpus, self._setup("multinomial"))
        top = inspection.top_words(model, 10).items()
        rows = [[name, "  ".join(word[:24] for word, _ in words)] for name, words in top]
        yield Table([["Class", "Words most likely in it, relative to the others"], *rows], left=2)

    def _features(self) -> Iterator[Block]:
        yield Heading("2. Feature processing", 2)
        yield Paragraph(
            "Processing decodes each document as the mail filter does, splits it into words, drops "
            "punctuation and folds case. Each later row changes one thing. Won and lost count the "
            "documents that the change gets right and wrong; p is from McNemar's exact test, and "
            "among so many rows a p near 0.05 may still be chance."
        )
        steps = {"Processed words": "", **_STEPS, **(_MAIL_STEPS if self.corpus.is_mail else {})}
        results = self._tested({name: f"multinomial {step}" for name, step in steps.items()})
        plain = results["Processed words"]
        rows = [["Naive Bayes with", "Vocabulary", "Accuracy", "Won", "Lost", "p"]]
        for name, tested in results.items():
            test = significance.compare(plain, tested)
            change = [f"{test.only_second_right:,}", f"{test.only_first_right:,}"]
            change = ["", "", ""] if tested is plain else [*change, display.chance(test.mcnemar_p)]
            rows.append([name, f"{tested.vocabulary:,}", percent(tested.accuracy), *change])
        yield Table(rows)
        yield from self._parameters(plain.vocabulary)
        yield Heading("Against another learner", 3)
        yield _compared(self._tested({"naive Bayes": "multinomial", self.rival: self.rival}))

    def _parameters(self, vocabulary: int) -> Iterator[Block]:
        sizes = [n for n in (10, 30, 100, 300, 1000, 3000, 10_000, 30_000) if n < vocabulary]
        sizes.append(max(vocabulary, 1))
        kept = [
            self._curve("chi-squared", "select=chi2 keep", sizes),
            self._curve("TF-IDF", "select=tfidf keep", sizes),
        ]
        size, accuracy = max((point for line in kept for point in line.points), key=lambda p: p[1])
        yield Heading("Size of the vocabulary", 3)
        yield Paragraph(
            f"Keeping only the best words, ranked in two ways, peaks at {accuracy:.2f}% with "
            f"{size:,} words. A peak is picked after the fact, so expect a little less of it."
        )
        yield Chart("Words kept", "Accuracy (%)", kept)
        smoothed = self._curve("", "smoothing", [0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10])
        amount, accuracy = max(smoothed.points, key=lambda point: point[1])
        yield Heading("Smoothing", 3)
        yield Paragraph(
            "Smoothing is added to every count, so that a word unseen in a class does not rule it "
            f"out. The textbook adds 1; here the peak is {accuracy:.2f}%, at {amount:g}."
        )
        yield Chart("Added to each count", "Accuracy (%)", [smoothed])

    def _curve(self, name: str, setting: str, values: Sequence[float]) -> Series:
        results = self._tested({str(value): f"multinomial {setting}={value}" for value in values})
        return Series(name, [(value, 100 * results[str(value)].accuracy) for value in values])

    def _calibration(self) -> Iterator[Block]:
        results = self._tested(
            {
                "Naive Bayes": "multinomial calibration=none",
                "With Platt scaling": "multinomial calibration=platt",
                "With isotonic regression": "multinomial calibration=isotonic",
            }
        )
        errors = {name: metrics.brier(tested) for name, tested in results.items()}
        plain, platt, isotonic = map(display.decimal, errors.values())
        yield Heading("3. Calibration and the weighted extension", 2)
        yield Paragraph(
            "Naive Bayes counts related words as independent evidence, so its probabilities are "
            "extreme. Calibration maps them to the rates seen on inner folds of the training "
            f"documents. The mean squared error of the probabilities (the Brier score) is {plain} "
            f"as they are, {platt} with Platt's sigmoid and {isotonic} with isotonic regression."
        )
        yield Table(display.result_rows(results))
        yield Paragraph(
            "In the reliability diagram, honest probabilities lie on the diagonal. Documents are "
            "grouped in five bins; a bin in the middle may hold few, and then it scatters."
        )
        yield self._reliability(results)
        yield Heading("Weighted naive Bayes", 3)
        yield Paragraph(
            "The extension starts from each feature's naive Bayes log-count ratio and learns a "
            "weight for it that separates the classes by a margin, so that repeated evidence "
            "counts once. It also uses word pairs, and is calibrated. It is the default learner."
        )
        results = self._tested({"naive Bayes": "multinomial", "weighted naive Bayes": "weighted"})
        yield Table(display.result_rows(results))
        yield _compared(results)
        yield self._reliability(results)

    def _reliability(self, results: dict[str, Predictions]) -> Chart:
        classes, lines = self.corpus.classes, []
        for name, tested in results.items():
            stated, happened, _ = metrics.reliability(tested, bins=5)
            lines.append(Series(name, list(zip(stated.tolist(), happened.tolist(), strict=True))))
        subject = classes[1] if len(classes) == 2 else "the chosen class"
        return Chart(f"Stated probability of {subject}", "Share that was so", lines, diagonal=True)


def _brief(value: object) -> str:
    if isinstance(value, tuple):
        return "+".join(value) if 0 < len(value) < 8 else f"({len(value)} words)"
    return str(value).lower()


def _by_fold(results: dict[str, Predictions]) -> Iterator[Block]:
    lines = [
        Series(name, list(enumerate((100 * metrics.fold_accuracies(tested)).tolist(), 1)))
        for name, tested in results.items()
    ]
    if len(lines[0].points) > 1:
        yield Chart("Fold", "Accuracy (%)", lines)


def _compared(results: dict[str, Predictions]) -> Paragraph:
    (first, before), (second, after) = results.items()
    test = significance.compare(before, after)
    chances = [test.mcnemar_p] if test.t_test_p is None else [test.mcnemar_p, test.t_test_p]
    stated = [f"p = {display.chance(p)}".replace("= <", "< ") for p in chances]
    tests = f"McNemar's test gives {stated[0]}"
    tests += "".join(f", and the corrected paired t-test over the folds {p}" for p in stated[1:])
    if max(chances) < 0.05:
        reading = f"At the 5% level, {second if test.difference > 0 else first} is better."
    elif min(chances) < 0.05:
        reading = "The tests disagree at the 5% level, so the difference is not established."
    else:
        reading = "The difference could well be chance."
    return Paragraph(
        f"Accuracy is {percent(after.accuracy)} for {second} and {percent(before.accuracy)} for "
        f"{first}. Where they disagree, the former is right {test.only_second_right:,} times and "
        f"the latter {test.only_first_right:,}. {tests}. {reading}"
    )
