"""Running the report's experiments and putting their results into words.

Every set-up that is compared statistically is fixed beforehand. The curves only describe, so no
figure is flattered by having been chosen on its own test documents.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from classifier.scoring.verdict import DEFAULT_THRESHOLD
from classifier.study import experiment, inspection, setup
from classifier.study.charts import Chart, Confusion, Series
from classifier.study.corpus import Corpus
from classifier.study.evaluation import display, metrics, significance
from classifier.study.evaluation.display import percent
from classifier.study.evaluation.folds import Split
from classifier.study.evaluation.predictions import Predictions
from classifier.study.report import findings, method
from classifier.study.report.blocks import Block, Figure, Heading, Paragraph, Table, numbered
from classifier.study.report.findings import compared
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
    "Strip non-ASCII": "strip=non-ascii",
    "Add word pairs": "pairs=yes",
    "Presence as values": "values=presence",
    "TF-IDF as values": "values=tfidf",
}
_MAIL_STEPS = {
    "Strip headers": "strip=headers",
    "Strip headers, quotes and signatures": "strip=headers+quotes+signatures",
}
_CALIBRATIONS = {
    "Naive Bayes": "multinomial calibration=none",
    "With Platt scaling": "multinomial calibration=platt",
    "With isotonic regression": "multinomial calibration=isotonic",
}
_MOST_IN_MATRIX = 8  # classes; more are only drawn


class Study:
    """`shared` holds the user's own settings, which every set-up starts from."""

    def __init__(
        self, corpus: Corpus, splits: Sequence[Split], testing: str, shared: Choices, rival: str
    ) -> None:
        self.corpus, self.splits, self.testing = corpus, splits, testing
        self.shared, self.rival = shared, rival
        self._results: dict[Setup, Predictions] = {}

    def blocks(self, title: str) -> list[Block]:
        parts = (
            self._opening(),
            self._method(),
            self._bayes(),
            self._features(),
            self._calibration(),
            self._conclusion(),
            method.references(),
        )
        return [Heading(title, 1), *numbered(block for part in parts for block in part)]

    def _setup(self, phrase: str) -> Setup:
        return setup.resolve(setup.combined(self.shared, setup.parse_choices(phrase)))

    def _tested(self, phrases: dict[str, str]) -> dict[str, Predictions]:
        setups = {name: self._setup(phrase) for name, phrase in phrases.items()}
        new = list(dict.fromkeys(one for one in setups.values() if one not in self._results))
        self._results.update(
            zip(new, experiment.test_each(self.corpus, new, self.splits), strict=True)
        )
        return {name: self._results[one] for name, one in setups.items()}

    def _learners(self) -> dict[str, Predictions]:
        return self._tested(
            {
                "Baseline: the largest class": "majority",
                "Textbook naive Bayes": "textbook",
                "Naive Bayes on processed words": "multinomial",
                f"Other learner: {self.rival}": self.rival,
                "Weighted naive Bayes": "weighted",
            }
        )

    def _steps(self) -> dict[str, Predictions]:
        """Without those that the user's own settings have taken already."""
        steps = {**_STEPS, **(_MAIL_STEPS if self.corpus.is_mail else {})}
        phrases, taken = {}, {self._setup("multinomial")}
        for name, step in steps.items():
            if (changed := self._setup(f"multinomial {step}")) not in taken:
                taken.add(changed)
                phrases[name] = f"multinomial {step}"
        return self._tested(phrases)

    def _opening(self) -> Iterator[Block]:
        results = self._learners()
        best = max(results, key=lambda name: results[name].accuracy)
        sizes = np.bincount(self.corpus.labels[self.corpus.labels >= 0])
        largest, share = self.corpus.classes[sizes.argmax()], percent(sizes.max() / sizes.sum())
        yield Paragraph(
            f"This study sorts {sizes.sum():,} labelled documents into {len(sizes)} classes, of "
            f"which the largest, {largest}, holds {share}. It sets naive Bayes against a baseline, "
            "measures what each step of feature processing adds, and then calibrates and extends "
            f'it. The most accurate set-up is "{best}", at {percent(results[best].accuracy)}.'
        )
        yield Table(f"The main set-ups, by {self.testing}.", display.result_rows(results))
        yield from map(
            Paragraph, display.caveats(metrics.summary(results[best], DEFAULT_THRESHOLD))
        )

    def _method(self) -> Iterator[Block]:
        yield Heading("Method", 2)
        first = self.splits[0]
        yield Paragraph(
            f"Every figure is measured by {self.testing}, with the same documents for each set-up: "
            f"{len(first.train):,} for training and {len(first.test):,} for testing"
            f"{' in the first fold' * (len(self.splits) > 1)}. Vocabulary, feature selection and "
            "calibration are fitted on training documents alone."
        )
        if self.shared:
            given = ", ".join(f"{name} {_brief(value)}" for name, value in self.shared.items())
            yield Paragraph(
                "Every set-up, the textbook's too, starts from these settings, which overrule the "
                f"descriptions below: {given.replace('_', '-')}."
            )
        yield from method.naive_bayes()
        yield from method.measures()

    def _bayes(self) -> Iterator[Block]:
        results = self._tested({"the baseline": "majority", "textbook naive Bayes": "textbook"})
        figures = metrics.summary(results["textbook naive Bayes"], DEFAULT_THRESHOLD)
        yield Heading("1. Naive Bayes against the baseline", 2)
        yield Paragraph(
            "The textbook classifier splits the raw text at white space, keeps case, and smooths "
            "by adding one. The baseline always answers with the largest class of the training "
            "documents."
        )
        yield compared(results)
        yield from _by_fold(results)
        yield Heading("Errors by class", 3)
        yield Table("Textbook naive Bayes in each class.", display.class_rows(figures))
        if len(self.corpus.classes) <= _MOST_IN_MATRIX:
            yield Table("Its guesses for each true class.", display.confusion_rows(figures))
        yield Figure(
            "The confusion matrix of textbook naive Bayes. Right guesses lie on the diagonal.",
            Confusion(self.corpus.classes, figures["confusion"]),
        )
        yield Heading("The words of each class", 3)
        model, _ = experiment.train(self.corpus, self._setup("multinomial"))
        for ranked, caption in (
            (
                inspection.top_words,
                "The most telling words: likeliest there, relative to the rest.",
            ),
            (inspection.most_frequent, "The most frequent words."),
        ):
            top = ranked(model, 10).items()
            rows = [[name, "  ".join(word[:24] for word, _ in words)] for name, words in top]
            yield Table(caption, [["Class", "Words"], *rows], left=2)

    def _features(self) -> Iterator[Block]:
        yield Heading("2. Feature processing", 2)
        yield Paragraph(
            "Processing decodes each document as the mail filter does, splits it into words, drops "
            "punctuation and folds case. Each later row changes one thing. Won and lost count the "
            "documents that the change gets right and wrong; p is from McNemar's exact test, and "
            "among so many rows a p near 0.05 may still be chance."
        )
        results = self._tested({"Processed words": "multinomial"}) | self._steps()
        plain = results["Processed words"]
        rows = [["Naive Bayes with", "Vocabulary", "Accuracy", "Won", "Lost", "p"]]
        for name, tested in results.items():
            test = significance.compare(plain, tested)
            change = [f"{test.only_second_right:,}", f"{test.only_first_right:,}"]
            change = ["", "", ""] if tested is plain else [*change, display.chance(test.mcnemar_p)]
            rows.append([name, f"{tested.vocabulary:,}", percent(tested.accuracy), *change])
        yield Table("Each step of processing, taken alone.", rows)
        yield from self._parameters(plain.vocabulary)
        yield Heading("Against another learner", 3)
        yield Paragraph(method.RIVALS[self.rival])
        yield compared(self._tested({"naive Bayes": "multinomial", self.rival: self.rival}))

    def _parameters(self, vocabulary: int) -> Iterator[Block]:
        sizes = [n for n in (10, 30, 100, 300, 1000, 3000, 10_000, 30_000) if n < vocabulary]
        sizes.append(max(vocabulary, 1))
        kept = [
            self._curve("chi-squared", "select=chi2 keep", sizes),
            self._curve("TF-IDF", "select=tfidf keep", sizes),
        ]
        size, accuracy = max((point for line in kept for point in line.points), key=lambda p: p[1])
        yield Heading("Size of the vocabulary", 3)
        yield from method.selection()
        yield Paragraph(
            f"Keeping only the best words peaks at {accuracy:.2f}% with "
            f"{size:,} words. A peak is picked after the fact, so expect a little less of it."
        )
        yield Figure(
            "Accuracy of naive Bayes by the size of its vocabulary.",
            Chart("Words kept", "Accuracy (%)", kept),
        )
        smoothed = self._curve("", "smoothing", [0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10])
        amount, accuracy = max(smoothed.points, key=lambda point: point[1])
        yield Heading("Smoothing", 3)
        yield Paragraph(
            "Smoothing is added to every count, so that a word unseen in a class does not rule it "
            f"out. The textbook adds 1; here the peak is {accuracy:.2f}%, at {amount:g}."
        )
        yield Figure(
            "Accuracy of naive Bayes by the smoothing α.",
            Chart("Added to each count", "Accuracy (%)", [smoothed]),
        )

    def _curve(self, name: str, setting: str, values: Sequence[float]) -> Series:
        results = self._tested({str(value): f"multinomial {setting}={value}" for value in values})
        return Series(name, [(value, 100 * results[str(value)].accuracy) for value in values])

    def _calibration(self) -> Iterator[Block]:
        results = self._tested(_CALIBRATIONS)
        yield Heading("3. Calibration and the weighted extension", 2)
        yield from method.calibration()
        yield Table("Naive Bayes, as it is and calibrated.", display.result_rows(results))
        yield Paragraph(
            f"{findings.of_calibration(results)} The Brier score is the mean squared error of the "
            "probabilities. In the reliability diagram, honest probabilities lie on the diagonal. "
            "Documents are grouped in five bins; one in the middle may hold few, and so scatter."
        )
        yield Figure("Reliability before and after calibration.", self._reliability(results))
        yield Heading("Weighted naive Bayes", 3)
        yield from method.weighting()
        results = self._tested({"naive Bayes": "multinomial", "weighted naive Bayes": "weighted"})
        yield Table("The extension beside naive Bayes.", display.result_rows(results))
        yield compared(results)
        yield Figure("Reliability of the extension.", self._reliability(results))

    def _conclusion(self) -> Iterator[Block]:
        results = self._learners()
        baseline, textbook, plain, rival, weighted = results.values()
        yield Heading("Conclusion", 2)
        sentences = [
            findings.against("textbook naive Bayes", textbook, "the baseline", baseline),
            findings.against("naive Bayes on processed words", plain, "the textbook's", textbook),
            *findings.of_steps(plain, self._steps()),
        ]
        yield Paragraph(" ".join(sentences))
        sentences = [
            findings.against(f"the {self.rival} learner", rival, "naive Bayes", plain),
            findings.against("the weighted extension", weighted, "naive Bayes", plain),
            findings.of_calibration(self._tested(_CALIBRATIONS)),
        ]
        yield Paragraph(" ".join(sentences))
        best = max(results, key=lambda name: results[name].accuracy)
        figures = metrics.summary(results[best], DEFAULT_THRESHOLD)
        low, high = map(percent, figures["accuracy_interval"])
        sentences = [
            f'Of the main set-ups, "{best}" does best, with an accuracy between {low} and {high}.',
            *findings.of_errors(results[best]),
            *display.caveats(figures),
            "These figures hold for documents like this corpus's; expect less on others.",
        ]
        yield Paragraph(" ".join(sentences))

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
        yield Figure("Accuracy in each fold.", Chart("Fold", "Accuracy (%)", lines))
