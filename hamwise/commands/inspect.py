"""Show each class's top words, a tree's top levels, or the whole word table.

Give a --model, or SOURCE and set-up flags to train one on the spot. The filter's own kind of model
keeps no words, so give it both: it then shows what weighs most in that mail.
"""

import argparse
import io
import json
import sys
from pathlib import Path
from typing import Any

from classifier import files, loading
from classifier.errors import UsageError
from classifier.models import model_file
from classifier.models.model import Model
from classifier.study import experiment, inspection, setup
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
        "--levels", metavar="N", type=options.positive, default=4, help="of a tree (default: 4)"
    )
    parser.add_argument("--table", metavar="FILE", help="write the word table as CSV; - prints it")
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
    chosen: Model
    if args.sources and args.model is None:
        corpus = study_options.corpus_from(args, settings)
        chosen, _ = experiment.train(corpus, setup.resolve(choices))
    elif choices:
        raise UsageError("set-up flags train a model", "give them with SOURCE and no --model")
    else:
        chosen = loading.load(settings.model)
    found: dict[str, Any] = {"trained_on": chosen.contents()[0]["trained_on"]}
    if not isinstance(chosen, TextModel):
        if args.table:
            raise UsageError("this model keeps no words", "train one with --learner multinomial")
        raws = (document.read() for document in source_options.documents_from(args, settings))
        found |= {"learner": "weighted", "top": inspection.top_evidence(chosen, raws, args.top)}
    elif args.table == "-":
        inspection.write_word_table(chosen, sys.stdout)
        return 0
    else:
        if args.table:
            inspection.write_word_table(chosen, table := io.StringIO())
            files.save(Path(args.table), [table.getvalue().encode()], 0o600)
        found |= {"learner": chosen.setup.learner, "top": inspection.top_words(chosen, args.top)}
        found["vocabulary"] = len(chosen.fitted.vocabulary.keys)
        if isinstance(tree := chosen.fitted.predictor, Tree):
            found["tree"] = inspection.tree_levels(chosen, tree, min(args.levels, _MOST_LEVELS))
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
        rows = [("", word, f"{weight:.2f}") for word, weight in words]
        parts.append(f"{title}\n{display.table(rows, left=2)}".rstrip())
    if "vocabulary" not in found and not any(found["top"].values()):
        parts.append("This model keeps no words. Add a SOURCE to see what weighs most in it.")
    return "\n\n".join(parts)
