"""Print a line for each message, in input order: its verdict, its probability of being spam and
where it came from. With a model of other classes: the likeliest class and its probability.
"""

import argparse
import json
import math
import sys
from collections.abc import Sequence

from classifier import loading
from classifier.corpus.batches import process, with_progress
from classifier.corpus.document import Document
from classifier.labels import HAM_SPAM
from classifier.scoring.verdict import Verdict
from classifier.text import printable
from hamwise import options
from hamwise.options import source_options
from milter.senders.checking import Senders


def configure(parser: argparse.ArgumentParser) -> None:
    source_options.add_sources(parser)
    options.add_model(parser)
    options.add_user(parser)
    options.add_jobs(parser)
    options.add_json(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_from(args)
    source_options.default_to_owner(args, settings)
    chosen = loading.load(settings.model)
    documents = source_options.documents_from(args, settings)
    if not sys.stdout.isatty():  # else the lines themselves show the progress
        documents = with_progress(documents, "Classifying")
    if chosen.classes == HAM_SPAM:
        scorer, user = options.scorer_from(settings, chosen), options.user_from(args, settings)
        senders = Senders(settings)

        def judge(raws: list[bytes]) -> list[Verdict]:
            return scorer.score(raws, user, senders.checks(raws, user, scorer)).verdicts

        line = _verdict_json if args.json else _verdict_line
        # Read as at the doors, and so with any wrapper left on: a sender can forge one.
        for batch, verdicts in process(judge, documents, args.jobs, Document.read):
            sys.stdout.write("".join(map(line, [d.source for d in batch], verdicts)))
    else:
        for batch, scores in process(chosen.scores, documents, args.jobs, Document.read):
            for document, row in zip(batch, scores.tolist(), strict=True):
                print(_class_line(document.source, chosen.classes, row, args.json))
    return 0


def _verdict_line(source: str, verdict: Verdict) -> str:
    return f"{verdict.verdict}\t{verdict.probability:.4f}\t{printable(source)}\n"


def _verdict_json(source: str, verdict: Verdict) -> str:
    # Spelled out, since dumping a dict would take a tenth of a small message's time.
    return (
        f'{{"source": {json.dumps(source)}, "label": "{verdict.label}", '
        f'"verdict": "{verdict.verdict}", "probability": {verdict.probability}, '
        f'"log_odds": {verdict.log_odds}}}\n'
    )


def _class_line(source: str, classes: Sequence[str], scores: list[float], as_json: bool) -> str:
    probabilities = dict(zip(classes, map(math.exp, scores), strict=True))
    label = classes[scores.index(max(scores))]
    if as_json:
        return json.dumps({"source": source, "label": label, "probabilities": probabilities})
    return f"{printable(label)}\t{probabilities[label]:.4f}\t{printable(source)}"
