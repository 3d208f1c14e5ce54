"""Show each class's top words, a tree's top levels, or the whole word table.

Give a --model, or SOURCE and set-up flags to train one on the spot. The filter's own kind of model
keeps no words, so give it both: it then shows what weighs most in that mail.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from classifier import loading
from classifier.errors import UsageError
from classifier.models import model_file
from classifier.models.model import Model
from classifier.study import experiment, inspection, listings
from classifier.study.evaluation import display
from classifier.study.learners.tree import Tree
from classifier.study.text_model import TextModel
from classifier.text import printable
from hamwise import options
from hamwise.options import source_options, study_options

_MOST_LEVELS = 100


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument(
        "--top", metavar="N", type=options.positive, default=10, help="words a class (default: 10)"
    )
    parser.add_argument(
        "--levels", metavar="N", type=options.positive, help="of a tree (default: 4)"
    )
    parser.add_argument(
        "--by",
        choices=("weight", "count"),
        default="weight",
        help="rank words by how much they say of a class, or by how often they occur in it",
    )
    parser.add_argument("--table", metavar="FILE", help="write the word table; - prints it")
    study_options.add_format(parser)
    options.add_json(parser)
    source_options.add_sources(parser, nargs="*")
    study_options.add_setup(parser)
    options.add_jobs(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    if args.sources and not args.model and _is_model(args.sources[0]):
        args.model = args.sources.pop(0)
    settings, choices = options.settings_from(args), study_options.choices_from(args)
    if args.table not in (None, "-"):
        study_options.check_output(Path(args.table), args)
    if args.format and not args.table:
        raise UsageError("--format has no effect without --table")
    chosen: Model
    if args.sources and args.model is None:
        setup = study_options.setup_from(args)
        chosen, _ = experiment.train(study_options.corpus_from(args, settings), setup)
    elif choices or args.unlabelled:
        raise UsageError("set-up flags train a model", "give them with SOURCE and no --model")
    else:
        chosen = loading.load(settings.model)
    if args.levels and not (isinstance(chosen, TextModel) and chosen.setup.learner == "tree"):
        raise UsageError("--levels has no effect: this model is no tree", "give --learner tree")
    found: dict[str, Any] = {"trained_on": chosen.contents()[0]["trained_on"]}
    if not isinstance(chosen, TextModel):
        if args.table or args.by == "count":
            raise UsageError("this model keeps no words", "train one with --learner multinomial")
        raws = (document.original() for document in source_options.documents_from(args, settings))
        found |= {"learner": "weighted", "top": inspection.top_evidence(chosen, raws, args.top)}
    else:
        if args.table:
            study_options.write_listing(args.table, listings.words(chosen), args.format)
        if args.table == "-":
            return 0
        ranked = inspection.most_frequent if args.by == "count" else inspection.top_words
        found |= {"learner": chosen.setup.learner, "top": ranked(chosen, args.top)}
        found["vocabulary"] = len(chosen.fitted.vocabulary.keys)
        if isinstance(tree := chosen.fitted.predictor, Tree):
            found["tree"] = inspection.tree_levels(
                chosen, tree, min(args.levels or 4, _MOST_LEVELS)
            )
    print(json.dumps(found) if args.json else _text(found))
    return 0


def _is_model(source: str) -> bool:
    if not Path(source).is_file():
        return False
    with open(source, "rb") as file:
        return file.read(len(model_file.MAGIC)) == model_file.MAGIC


def _text(found: dict[str, Any]) -> str:
    size = f"{found['vocabulary']:,} terms" if "vocabulary" in found else "hashed features"
    parts = [f"Learner {found['learner']}, {size}."]
    if "tree" in found:
        parts.append("\n".join(inspection.tree_lines(found["tree"])))
    for name, words in found["top"].items():
        title = printable(f"{name} ({found['trained_on'][name]:,} documents)")
        rows = [
            ("", word, f"{weight:,}" if isinstance(weight, int) else f"{weight:.2f}")
            for word, weight in words
        ]
        parts.append(f"{title}\n{display.table(rows, left=2)}".rstrip())
    if "vocabulary" not in found and not any(found["top"].values()):
        parts.append("This model keeps no words. Add a SOURCE to see what weighs most in it.")
    return "\n\n".join(parts)
