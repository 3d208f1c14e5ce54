"""Build a model from labelled documents, for `classify`, `explain` and `serve`.

Ham and spam mail with no set-up flags gives the filter's own kind of model. Anything else gives a
model with a vocabulary, which holds words of the documents and so is readable by you alone.
"""

import argparse
import json
from pathlib import Path

from classifier.study import building
from classifier.text import printable
from hamwise import options
from hamwise.options import source_options, study_options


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
    settings, chosen = options.settings_from(args), study_options.setup_from(args)
    study_options.check_output(args.output, args)
    documents = source_options.documents_from(args, settings)
    unlabelled = source_options.documents_from(args, settings, args.unlabelled or (), ())
    built = building.build(documents, chosen, list(unlabelled), args.jobs)
    source_options.note_unused_renamings(args)
    built.save(args.output)
    sizes = built.model.contents()[0]["trained_on"]
    if args.json:
        print(json.dumps({"model": str(args.output), "trained_on": sizes}))
    else:
        classes = ", ".join(f"{size:,} {name}" for name, size in sizes.items())
        print(printable(f"Wrote {args.output}, trained on {classes}."))
    return 0
