"""A model with a vocabulary, for any classes. It loads and scores with numpy alone."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np

from classifier.labels import HAM_SPAM, Evidence
from classifier.models.model import Model
from classifier.models.model_file import Arrays, Description
from classifier.study import soundness
from classifier.study.learners.linear import Linear
from classifier.study.learners.tree import Tree
from classifier.study.reading import Reading
from classifier.study.setup import Setup, restore_setup
from classifier.study.terms import Terms, count_terms
from classifier.study.training import Fitted
from classifier.study.vocabulary import Vocabulary
from classifier.study.words import tokenise
from classifier.training.calibration import Isotonic, Platt

_PREDICTORS: dict[str, Any] = {"Linear": Linear, "Tree": Tree}
_CALIBRATIONS: dict[str, Any] = {"Platt": Platt, "Isotonic": Isotonic}


class TextModel(Model):
    kind = "text"

    def __init__(
        self,
        setup: Setup,
        fitted: Fitted,
        trained_on: dict[str, int],
        names: np.ndarray,
        tallies: np.ndarray,
    ) -> None:
        self.setup = setup
        self.fitted = fitted
        self.trained_on = trained_on  # labelled documents per class
        self.classes = tuple(sorted(trained_on))
        self._names = names  # UTF-8, a line per column
        self._tallies = tallies  # rows of class, column and count, where that is not 0

    def words(self) -> list[str]:
        """The vocabulary, by column."""
        return self._names.tobytes().decode().split("\n")[:-1]

    def counts(self) -> np.ndarray:
        """How often training saw each term: a row per class."""
        counts = np.zeros((len(self.classes), len(self.fitted.vocabulary.keys)), np.int64)
        counts[self._tallies[0], self._tallies[1]] = self._tallies[2]
        return counts

    def scores(self, raws: Sequence[bytes]) -> np.ndarray:
        if not raws:
            return np.zeros((0, len(self.classes)))
        terms = self._terms(raws)
        return self.fitted.scores(terms.counts, self.fitted.vocabulary.columns(terms.keys))

    def explain(self, raw: bytes) -> list[Evidence]:
        """Terms that add up to the log odds: of spam, or of the likeliest class over the next."""
        vocabulary, predictor, calibration = self.fitted
        terms = self._terms([raw])
        columns = vocabulary.columns(terms.keys)
        scores = self.fitted.scores(terms.counts, columns)[0]
        winner, rival = (1, 0) if self.classes == HAM_SPAM else (-scores).argsort(kind="stable")[:2]
        start, leads = predictor.terms(vocabulary.rows(terms.counts, columns), rival, winner)
        present = {column: term for term, column in enumerate(columns.tolist())}
        known = self.words() if leads.keys() - present.keys() else []
        slope = 1.0
        if isinstance(calibration, Platt):
            slope, shifts = float(calibration.slope[0]), calibration.shifts
            start = slope * start + float(shifts[winner] - shifts[rival])
        evidence = [Evidence("prior", "", start)] + [
            Evidence("word", terms.name(present[column]), slope * lead)
            if column in present
            else Evidence("absent", known[column], slope * lead)
            for column, lead in leads.items()
        ]
        if isinstance(calibration, Isotonic):
            rest = scores[winner] - scores[rival] - sum(term.weight for term in evidence)
            evidence.append(Evidence("calibration", "", float(rest)))
        return evidence

    def contents(self) -> tuple[Description, Arrays]:
        vocabulary, predictor, calibration = self.fitted
        description = {
            "setup": asdict(self.setup),
            "trained_on": self.trained_on,
            "predictor": type(predictor).__name__,
            "calibration": type(calibration).__name__,
        }
        arrays = {"keys": vocabulary.keys, "rarity": vocabulary.rarity}
        arrays |= {"names": self._names, "tallies": self._tallies}
        return description, arrays | predictor._asdict() | calibration._asdict()

    @classmethod
    def restore(cls, description: Description, arrays: Arrays) -> Self:
        setup = restore_setup(description["setup"])
        kinds = _PREDICTORS[description["predictor"]], _CALIBRATIONS[description["calibration"]]
        predictor, calibration = (kind(*(arrays[name] for name in kind._fields)) for kind in kinds)
        vocabulary = Vocabulary(arrays["keys"], arrays["rarity"], setup.values)
        fitted = Fitted(vocabulary, predictor, calibration)
        rest = description["trained_on"], arrays["names"], arrays["tallies"]
        soundness.check(fitted, *rest)
        return cls(setup, fitted, *rest)

    def _terms(self, raws: Sequence[bytes]) -> Terms:
        reading = Reading.of(self.setup)
        words = tokenise([reading.text(raw) for raw in raws], reading.alphabet)
        return count_terms(words, self.setup)
