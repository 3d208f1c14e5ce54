"""Write a study of a corpus as a PDF and a self-contained HTML page.

Between its method and its conclusion it has three parts: naive Bayes against the baseline;
feature processing, and another learner; calibration and the weighted extension. Set-up flags
apply to every experiment in it.
"""

import argparse
from pathlib import Path

from classifier import files
from classifier.study import charts, setup
from classifier.text import printable
from hamwise import options
from hamwise.options import study_options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        "-o",
        metavar="NAME",
        type=Path,
        default=Path("report"),
        help="write NAME.pdf and NAME.html, or report.* in that folder (default: report)",
    )
    parser.add_argument("--title", help="(default: from the sources' names)")
    parser.add_argument(
        "--learner",
        dest="rival",
        choices=("softmax", "tree", "bernoulli", "complement"),
        default="softmax",
        help="the one to compare with naive Bayes (default: softmax)",
    )
    study_options.add_study(parser, without=("learner", "preset"))


def run(args: argparse.Namespace) -> int:
    charts.require("fpdf")
    from classifier.study.report import contents, page, pdf

    name = args.output / "report" if args.output.is_dir() else args.output
    stem = name.with_suffix("") if name.suffix.lower() in (".pdf", ".html") else name
    renderers = {Path(f"{stem}.pdf"): pdf.render, Path(f"{stem}.html"): page.render}
    for path in renderers:
        study_options.check_output(path, args)
    shared = study_options.choices_from(args)
    learners = [setup.resolve({**shared, "learner": name}) for name in ("weighted", args.rival)]
    setup.check_used(shared, learners)
    study_options.check_unlabelled(args, learners)
    corpus = study_options.corpus_from(args, options.settings_from(args))
    splits, method = study_options.splits_from(args, corpus)
    names = ", ".join("/".join(Path(source).resolve().parts[-2:]) for source in args.sources[:3])
    title = args.title or f"Text classification of {names}"
    blocks = contents.Study(corpus, splits, method, shared, args.rival).blocks(title)
    for path, render in renderers.items():
        files.save(path, [render(title, blocks)])
        print(printable(f"Wrote {path}"))
    return 0
