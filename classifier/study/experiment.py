"""Training a set-up on some rows of a corpus, to keep the model or to test it on other rows."""

import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from classifier import workers
from classifier.errors import DataError, UsageError
from classifier.features.extract import Features
from classifier.labels import HAM_SPAM
from classifier.study import training
from classifier.study.corpus import Corpus, counted_by
from classifier.study.evaluation import folds
from classifier.study.evaluation.folds import Split
from classifier.study.evaluation.predictions import Predictions, ham_spam_scores
from classifier.study.setup import Setup, is_default
from classifier.study.text_model import TextModel
from classifier.training import mail_training
from classifier.training.matrix import gather

MAX_CLASSES = 1000
_WORTH_FORKING = 200_000  # counts in the corpus


class _TrainingSet(NamedTuple):
    """What the learner is shown."""

    rows: np.ndarray
    labels: np.ndarray  # places in `classes`; -1 for hidden or unknown
    classes: tuple[str, ...]


def train(corpus: Corpus, setup: Setup) -> tuple[TextModel, np.ndarray]:
    """A model with a vocabulary for all the labelled documents, and the rows that it saw."""
    training_set = _training_set(corpus, setup, corpus.labelled)
    terms, classes = corpus.terms(setup).take(training_set.rows), len(training_set.classes)
    fitted, columns = training.fit(terms, training_set.labels, classes, setup)
    kept = np.flatnonzero(columns >= 0)
    if not len(kept):
        raise DataError("no words are left to train on", "check the text and the feature options")
    names = "".join([terms.name(term) + "\n" for term in kept[columns[kept].argsort()].tolist()])
    known = terms.counts.renumbered(columns, len(kept))
    if setup.values == "presence":
        known = known.valued(np.ones_like(known.data))
    totals = known.class_sums(training_set.labels, classes)
    tallies = np.array([*totals.nonzero(), totals[totals > 0]]).astype(np.uint32)
    sizes = np.bincount(training_set.labels[training_set.labels >= 0], minlength=classes).tolist()
    trained_on = dict(zip(training_set.classes, sizes, strict=True))
    model = TextModel(setup, fitted, trained_on, np.frombuffer(names.encode(), np.uint8), tallies)
    return model, training_set.rows


def test(corpus: Corpus, setup: Setup, splits: Sequence[Split]) -> Predictions:
    """Each split's test rows, scored by a fit to its training rows."""
    scores, baseline, seen, sizes = [], [], [], []
    training_sets = [_training_set(corpus, setup, split.train) for split in splits]
    # Made before any fork, so that the workers share them.
    hashed = _for_the_filter(corpus, setup, training_sets[0])
    cells = len(corpus.mail_features.slots if hashed else corpus.terms(setup).counts.data)
    results = workers.each(
        lambda at: _scores(corpus, setup, training_sets[at], splits[at].test),
        len(splits),
        corpus.jobs if cells > _WORTH_FORKING else 1,
    )
    for split, training_set, (own, size) in zip(splits, training_sets, results, strict=True):
        # A class that training lacked cannot be chosen.
        scores.append(np.full((len(split.test), len(corpus.classes)), -np.inf))
        scores[-1][:, [corpus.classes.index(name) for name in training_set.classes]] = own
        baseline.append(np.full(len(split.test), np.bincount(corpus.labels[split.train]).argmax()))
        seen.append(
            np.isin(corpus.fingerprints[split.test], corpus.fingerprints[training_set.rows])
        )
        sizes.append(size)
    rows = np.concatenate([split.test for split in splits])
    order = rows.argsort(kind="stable")
    fold = np.arange(len(splits)).repeat([len(split.test) for split in splits])
    return Predictions(
        corpus.classes,
        [corpus.documents[row].source for row in rows[order].tolist()],
        corpus.labels[rows[order]],
        np.concatenate(scores)[order],
        baseline=np.concatenate(baseline)[order],
        seen=np.concatenate(seen)[order],
        fold=fold[order],
        vocabulary=round(sum(sizes) / len(sizes)),
    )


def test_each(
    corpus: Corpus, setups: Iterable[Setup], splits: Sequence[Split]
) -> list[Predictions]:
    """In the order given, but run so that those which share their counts come together."""
    setups = list(setups)
    order = sorted(dict.fromkeys(setups), key=lambda one: repr(counted_by(one)))
    if sys.stderr.isatty():
        from rich import console, progress

        terminal = console.Console(stderr=True)
        bar = progress.track(order, "Testing", console=terminal, transient=True, auto_refresh=False)
        corpus.shows_progress = False  # a terminal has room for one bar
    else:
        bar = order
    results = {one: test(corpus, one, splits) for one in bar}
    return [results[one] for one in setups]


def _scores(
    corpus: Corpus, setup: Setup, training_set: _TrainingSet, rows: np.ndarray
) -> tuple[np.ndarray, int]:
    """And the size of the vocabulary, which is 0 for the filter's hashed model."""
    if _for_the_filter(corpus, setup, training_set):
        model = mail_training.fit(_mail(corpus, training_set.rows), training_set.labels == 1)
        return ham_spam_scores(model.weigh(_mail(corpus, rows))), 0
    terms, classes = corpus.terms(setup), len(training_set.classes)
    fitted, columns = training.fit(
        terms.take(training_set.rows), training_set.labels, classes, setup
    )
    return fitted.scores(terms.counts.take(rows), columns), len(fitted.vocabulary.keys)


def _training_set(corpus: Corpus, setup: Setup, rows: np.ndarray) -> _TrainingSet:
    rows = rows[folds.sample(corpus.labels[rows], setup.training_fraction, setup.seed)]
    present, labels = np.unique(corpus.labels[rows], return_inverse=True)
    classes = tuple(corpus.classes[number] for number in present.tolist())
    if len(classes) < 2:
        raise DataError(
            f"the training documents are of one class only, {classes[0]!r}", "add some of another"
        )
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"{len(classes):,} classes are over the limit of {MAX_CLASSES:,}", "check the labels"
        )
    shown = folds.sample(labels, setup.labelled_fraction, setup.seed)
    if training.uses_unlabelled(setup):
        hidden = np.full(len(corpus.unlabelled), -1)
        labels = np.concatenate([np.where(shown, labels, -1), hidden])
        return _TrainingSet(np.concatenate([rows, corpus.unlabelled]), labels, classes)
    if not shown.any():
        raise UsageError("with no labels, only EM can learn", "use weighted or a Bayes learner")
    return _TrainingSet(rows[shown], labels[shown], classes)


def _for_the_filter(corpus: Corpus, setup: Setup, training_set: _TrainingSet) -> bool:
    plain = training_set.classes == HAM_SPAM and training_set.labels.min() >= 0
    return plain and is_default(setup) and corpus.is_mail


def _mail(corpus: Corpus, rows: np.ndarray) -> Features:
    features = corpus.mail_features
    at, _ = gather(features.offsets(), rows)
    return Features(features.groups, features.slots[at], features.sizes[rows])
