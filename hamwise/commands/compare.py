"""Test set-ups on the same folds, and say whether they differ by more than chance.

Name each with --learner or --setup, as in --setup "multinomial smoothing=0.1 pairs=yes".
The other set-up flags apply to all of them.
"""

import argparse
import json
from itertools import combinations

from classifier.errors import UsageError
from classifier.study import experiment, setup
from classifier.study.evaluation import display, metrics
from hamwise import options
from hamwise.options import study_options

_USUAL = ["majority", "multinomial", "weighted"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--setup",
        "--learner",
        metavar="PHRASE",
        dest="setups",
        action="append",
        help=f"a learner or preset, and any SETTING=VALUE (default: {', '.join(_USUAL)})",
    )
    options.add_json(parser)
    study_options.add_study(parser, without=("learner",))


def run(args: argparse.Namespace) -> int:
    from classifier.study.evaluation.significance import compare

    settings, shared = options.settings_from(args), study_options.choices_from(args)
    setups = {
        phrase: setup.resolve(setup.combined(shared, setup.parse_choices(phrase)))
        for phrase in args.setups or _USUAL
    }
    if len(setups) < 2:
        raise UsageError("a comparison needs two different set-ups", "give --setup again")
    for phrase, chosen in setups.items():
        setup.check_used(setup.parse_choices(phrase), [chosen])
    setup.check_used(shared, list(setups.values()))
    study_options.check_unlabelled(args, list(setups.values()))
    corpus = study_options.corpus_from(args, settings)
    splits, method = study_options.splits_from(args, corpus)
    results = dict(zip(setups, experiment.test_each(corpus, setups.values(), splits), strict=True))
    pairs = [(a, b, compare(results[a], results[b])) for a, b in combinations(results, 2)]
    figures = {name: metrics.summary(one, settings.threshold) for name, one in results.items()}
    if args.json:
        tests = [{"first": a, "second": b, **test._asdict()} for a, b, test in pairs]
        print(json.dumps({"method": method, "setups": figures, "comparisons": tests}))
        return 0
    rows = [["First", "Second", "Points", "Won", "Lost", "McNemar p", "Corrected t", "p"]]
    for first, second, test in pairs:
        counts = f"{100 * test.difference:+.2f}", test.only_second_right, test.only_first_right
        t = "-" if test.t is None else f"{test.t:.2f}"
        chances = display.chance(test.mcnemar_p), t, display.chance(test.t_test_p)
        rows.append([first, second, *map(str, counts), *chances])
    print(
        f"By {method}.",
        display.table(display.result_rows(results)),
        display.table(rows, left=2),
        "Points, won and lost are the second's. A p under 0.05 is unlikely to be chance.",
        *display.caveats(next(iter(figures.values())), with_accuracy=False),
        sep="\n\n",
    )
    return 0
