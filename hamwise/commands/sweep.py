"""Try settings over ranges, and choose the best by cross-validation.

As in --vary smoothing=0.01,0.1,1 or --vary keep=100:6400:x2 or --vary drop-common=0.05:0.25:0.05.
A test set is scored at every point too, but has no say in the choice.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from classifier import files
from classifier.errors import UsageError
from classifier.study import charts, experiment, sweep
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
    if args.plot:
        if args.plot.suffix[1:].lower() not in charts.FORMATS:
            raise UsageError(f"{args.plot} must end in .svg, .png or .pdf")
        study_options.check_output(args.plot, args)
        charts.require()
    corpus = study_options.corpus_from(args, settings)
    splits, method = study_options.validation_from(args, corpus)
    setups = [point.setup for point in points]
    results: list[dict[str, Any]] = []
    for point, tested in zip(points, experiment.test_each(corpus, setups, splits), strict=True):
        figures = metrics.summary(tested, settings.threshold)
        kept = {name: figures[name] for name in ("accuracy", "accuracy_interval", "macro_f1")}
        results.append({"settings": point.values, "vocabulary": tested.vocabulary, **kept})
    if len(corpus.test):
        apart = experiment.test_each(corpus, setups, [Split(corpus.labelled, corpus.test)])
        for result, tested in zip(results, apart, strict=True):
            result["test_accuracy"] = tested.accuracy
    best = max(range(len(points)), key=lambda at: results[at]["accuracy"])
    if args.plot:
        files.save(args.plot, [sweep.chart(points, results).image(args.plot.suffix[1:].lower())])
    if args.json:
        print(json.dumps({"method": method, "points": results, "best": results[best]}))
        return 0
    print(_table(results), end="\n\n")
    print(printable(f"Best by {method}: {points[best].phrase()}"))
    if not len(corpus.test):
        print("The best of many is flattered. For a fair figure, keep documents back with --test.")
    for note in display.overlap_note(figures, with_accuracy=False):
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
