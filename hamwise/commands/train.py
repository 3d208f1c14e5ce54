"""Build a model from labelled documents, for `classify`, `explain` and `serve`.

Ham and spam mail with no set-up flags gives the filter's own kind of model. Anything else gives a
model with a vocabulary, which holds words of the documents and so is readable by you alone.
"""

import argparse
import json
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from classifier.corpus.document import labelled_only
from classifier.study import setup
from classifier.study.evaluation import folds
from classifier.text import printable
from classifier.training import from_documents, overlap
from hamwise import options
from hamwise.options import source_options, study_options

if TYPE_CHECKING:
    from classifier.models.mail_model import MailModel
    from classifier.study.text_model import TextModel


def configure(parser: argparse.ArgumentParser) -> None:
    source_options.add_sources(parser)
    parser.add_argument(
        "--output", "-o", metavar="MODEL", type=Path, required=True, help="to write"
    )
    study_options.add_setup(parser)
    options.add_jobs(parser)
    options.add_json(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings, chosen = options.settings_from(args), setup.resolve(study_options.choices_from(args))
    study_options.check_output(args.output, args)
    documents = list(labelled_only(source_options.documents_from(args, settings)))
    model: MailModel | TextModel
    if setup.is_default(chosen) and not args.unlabelled and from_documents.suits(documents):
        labels = np.array([document.label == "spam" for document in documents], int)
        kept = folds.sample(labels, chosen.training_fraction, chosen.seed)
        model, seen = from_documents.train(list(compress(documents, kept)), args.jobs)
        overlap.save_with(model, seen, args.output)
    else:
        from classifier.study import experiment  # the study kit is slow to import
        from classifier.study.corpus import Corpus

        unlabelled = source_options.documents_from(args, settings, args.unlabelled or (), ())
        corpus = Corpus(documents, None, unlabelled, args.jobs)
        model, rows = experiment.train(corpus, chosen)
        overlap.save_with(model, corpus.fingerprints[rows], args.output, 0o600)
    sizes = model.trained_on
    if args.json:
        print(json.dumps({"model": str(args.output), "trained_on": sizes}))
    else:
        classes = ", ".join(f"{size:,} {name}" for name, size in sizes.items())
        print(printable(f"Wrote {args.output}, trained on {classes}."))
    return 0
