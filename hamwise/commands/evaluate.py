"""Measure a model, or a way of training one, on labelled documents. It changes nothing.

With only SOURCE: the installed filter with its lessons, or the --model. With --folds, --holdout,
a test set or any set-up flag: train on some documents and test on the others (by default in 10
folds). With --replay: score each message in turn, and then teach it.
"""

import argparse
import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from classifier import files, loading
from classifier.corpus.batches import with_progress
from classifier.corpus.document import Document, labelled_only
from classifier.errors import UsageError
from classifier.labels import HAM_SPAM
from classifier.lessons.opening import open_store
from classifier.lessons.records import FILE_NAME
from classifier.lessons.users import SITE
from classifier.mail.identity import identity
from classifier.scoring.replay import replay
from classifier.study import charts, experiment, listings
from classifier.study.evaluation import display, metrics, predictions
from classifier.study.evaluation.predictions import Predictions, ham_spam_scores
from classifier.training import overlap
from hamwise import options
from hamwise.options import source_options, study_options
from milter.filtering.screening import scorer_for
from milter.senders.checking import Senders
from milter.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_user(parser)
    parser.add_argument("--replay", action="store_true", help="score, then teach, in order")
    parser.add_argument(
        "--scores", metavar="FILE", type=Path, help="write each document's scores as JSON Lines"
    )
    parser.add_argument(
        "--results", metavar="FILE", help="write each document's text and result; - prints them"
    )
    study_options.add_format(parser)
    parser.add_argument(
        "--plot", metavar="FILE", type=Path, help="draw the confusion matrix: .svg, .png or .pdf"
    )
    parser.add_argument(
        "--false-positive-rate",
        metavar="F",
        type=study_options.share,
        default=0.01,
        help="also show the spam missed at this rate (default: 0.01)",
    )
    options.add_json(parser)
    study_options.add_study(parser)


def run(args: argparse.Namespace) -> int:
    settings, choices = options.settings_from(args), study_options.choices_from(args)
    splitting = args.folds or args.holdout or args.test or args.test_where
    trains = bool(splitting or args.unlabelled or choices.keys() - {"seed"})
    _check(args, trains)
    kind = args.plot and study_options.check_plot(args.plot, args)
    documents: Iterable[Document]
    if trains:
        chosen, corpus = study_options.setup_from(args), study_options.corpus_from(args, settings)
        splits, method = study_options.splits_from(args, corpus)
        tested, method = experiment.test(corpus, chosen, splits), f"{chosen.learner}, by {method}"
        documents = corpus.documents
    else:
        source_options.default_to_owner(args, settings)
        documents = labelled_only(source_options.documents_from(args, settings))
        documents = list(documents) if args.results else documents
        tested = (_replayed if args.replay else _as_it_is)(args, settings, documents)
        method = "replay" if args.replay else settings.model or "the installed filter"
    figures = metrics.summary(tested, settings.threshold, args.false_positive_rate)
    figures = {"method": method, **figures}
    if args.scores:
        records = tested.records(settings.threshold)
        files.save(args.scores, (f"{json.dumps(record)}\n".encode() for record in records))
    if args.plot:
        files.save(args.plot, [charts.Confusion(tested.classes, figures["confusion"]).image(kind)])
    if args.results:
        rows = listings.results(tested, {document.source: document for document in documents})
        study_options.write_listing(args.results, rows, args.format)
    if args.results != "-":
        print(json.dumps(figures) if args.json else display.summary(figures))
    return 0


def _check(args: argparse.Namespace, trains: bool) -> None:
    if trains and (args.replay or args.model not in (None, "none")):
        flag = "--replay" if args.replay else "--model"
        raise UsageError(f"{flag} tests a model as it is", "leave out the flags that train one")
    if args.user and (trains or args.replay):
        raise UsageError("--user has no effect here, where no stored lesson counts", "leave it out")
    if args.format and not args.results:
        raise UsageError("--format has no effect without --results")
    for output in args.scores, args.results:
        if output not in (None, "-"):
            study_options.check_output(Path(output), args)


def _replayed(
    args: argparse.Namespace, settings: Settings, documents: Iterable[Document]
) -> Predictions:
    chosen = loading.load(settings.model)
    sources, is_spam, log_odds = [], [], []
    scorer = scorer_for(settings, chosen, read_only=True)
    for document, odds in replay(scorer, with_progress(documents, "Replaying"), args.jobs):
        if document.label not in HAM_SPAM:
            raise UsageError("--replay needs ham and spam", "try --folds")
        sources.append(document.source)
        is_spam.append(document.label == "spam")
        log_odds.append(odds)
    return Predictions(HAM_SPAM, sources, np.array(is_spam, int), ham_spam_scores(log_odds))


def _as_it_is(
    args: argparse.Namespace, settings: Settings, documents: Iterable[Document]
) -> Predictions:
    chosen = loading.load(settings.model)
    file = Path(settings.model or loading.SHIPPED)
    trained = None if settings.model == "none" else overlap.saved_in(file)
    score: Callable[[list[bytes]], np.ndarray] = chosen.scores
    taught = None
    if chosen.classes == HAM_SPAM:
        scorer, user = options.scorer_from(settings, chosen), options.user_from(args, settings)
        taught = _taught(settings, user)

        senders = Senders(settings)

        def score(raws: list[bytes]) -> np.ndarray:
            scores = scorer.score(raws, user, senders.checks(raws, user, scorer))
            return ham_spam_scores([verdict.log_odds for verdict in scores.verdicts])

    def seen(raws: list[bytes]) -> np.ndarray:
        found = np.zeros(len(raws), bool) if trained is None else overlap.among(raws, trained)
        return found | taught(raws) if taught else found

    known = seen if taught or trained is not None else None
    return predictions.of_model(score, chosen.classes, documents, known, args.jobs)


def _taught(settings: Settings, user: str) -> Callable[[list[bytes]], np.ndarray] | None:
    """Tells which messages are lessons, if there are any: the filter has seen those too."""
    if not os.access(Path(settings.state, FILE_NAME), os.R_OK):
        return None
    lessons = open_store(settings.state)

    def taught(raws: list[bytes]) -> np.ndarray:
        identities = [identity(raw) for raw in raws]
        labels = [lessons.labels_of(whose, identities) for whose in {SITE, user}]
        return np.array([any(own) for own in zip(*labels, strict=True)])

    return taught
