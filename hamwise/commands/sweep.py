"""Try settings over ranges, and choose the best by cross-validation.

As in --vary smoothing=0.01,0.1,1 or --vary keep=100:6400:x2 or --vary drop-common=0.05:0.25:0.05.
A test set is scored at every point too, but has no say in the choice.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from classifier import files
from classifier.study import experiment, sweep
from classifier.study.evaluation import display, metrics
from classifier.study.evaluation.folds import Split
from classifier.text import printable
from hamwise import options
from hamwise.options import study_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--vary",
        metavar="SETTING=VALUES",
        action="append",
        required=True,
        help="A,B,C or FROM:TO:STEP or FROM:TO:xFACTOR; repeat it for a grid",
    )
    parser.add_argument(
        "--plot",
        metavar="FILE",
        type=Path,
        help="accuracy by the first setting: .svg, .png or .pdf",
    )
    options.add_json(parser)
    study_options.add_study(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_from(args)
    points = sweep.grid(study_options.choices_from(args), args.vary)
    setups = [point.setup for point in points]
    study_options.check_unlabelled(args, setups)
    kind = args.plot and study_options.check_plot(args.plot, args)
    corpus = study_options.corpus_from(args, settings)
    splits, method = study_options.validation_from(args, corpus)
    results: list[dict[str, Any]] = []
    validated, apart = experiment.test_each(corpus, setups, splits), []
    for point, tested in zip(points, validated, strict=True):
        figures = metrics.summary(tested, settings.threshold)
        kept = {name: figures[name] for name in ("accuracy", "accuracy_interval", "macro_f1")}
        results.append({"settings": point.values, "vocabulary": tested.vocabulary, **kept})
    if len(corpus.test):
        apart = experiment.test_each(corpus, setups, [Split(corpus.labelled, corpus.test)])
        for result, tested in zip(results, apart, strict=True):
            result["test_accuracy"] = tested.accuracy
    best = max(range(len(points)), key=lambda at: results[at]["accuracy"])
    figures = metrics.summary((apart or validated)[best], settings.threshold)
    if args.plot:
        files.save(args.plot, [sweep.chart(points, results).image(kind)])
    if args.json:
        overlap = {name: figures[name] for name in ("documents", "also_in_training")}
        print(json.dumps({"method": method, "points": results, "best": results[best], **overlap}))
        return 0
    print(_table(results), end="\n\n")
    print(printable(f"Best by {method}: {points[best].phrase()}"))
    if not len(corpus.test):
        print("The best of many is flattered. For a fair figure, keep documents back with --test.")
    for note in display.caveats(figures, with_accuracy=False):
        print(note)
    return 0


def _table(results: list[dict[str, Any]]) -> str:
    titles = {"accuracy": "Accuracy", "macro_f1": "Macro F1", "test_accuracy": "Test accuracy"}
    shown = [key for key in titles if key in results[0]]
    rows = [[*results[0]["settings"], "Vocabulary", *(titles[key] for key in shown)]]
    for result in results:
        size = f"{result['vocabulary']:,}" if result["vocabulary"] else "-"
        rows.append(
            [*result["settings"].values(), size, *(display.percent(result[k]) for k in shown)]
        )
    return display.table(rows, left=len(results[0]["settings"]))
