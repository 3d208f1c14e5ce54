"""Build a model from labelled documents, for `classify`, `explain` and `serve`.

Ham and spam mail with no set-up flags gives the filter's own kind of model. Anything else gives a
model with a vocabulary, which holds words of the documents and so is readable by you alone.
"""

import argparse
import json
from pathlib import Path

from classifier.study import setup
from classifier.text import printable
from hamwise import options, source_options, study_options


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
    from classifier.evaluation import overlap
    from classifier.study import mail

    settings, chosen = options.settings_from(args), setup.resolve(study_options.choices_from(args))
    study_options.check_output(args.output, args)
    streamed = None
    if mail.is_default(chosen) and chosen.training_fraction == 1 and not args.unlabelled:
        streamed = mail.train(source_options.documents_from(args, settings), args.jobs)
    if streamed:
        overlap.save_with(*streamed, args.output)
        sizes = streamed[0].trained_on
    else:
        from classifier.study import experiment

        corpus = study_options.corpus_from(args, settings)
        model, rows = experiment.train(corpus, chosen)
        mode = 0o600 if model.kind == "text" else 0o644
        overlap.save_with(model, corpus.fingerprints[rows], args.output, mode)
        sizes = model.trained_on
    if args.json:
        print(json.dumps({"model": str(args.output), "trained_on": sizes}))
    else:
        classes = ", ".join(f"{size:,} {name}" for name, size in sizes.items())
        print(printable(f"Wrote {args.output}, trained on {classes}."))
    return 0
