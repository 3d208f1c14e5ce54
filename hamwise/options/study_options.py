"""The flags that describe a set-up, and those that say how it is tested."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from classifier import files
from classifier.errors import UsageError
from classifier.study import setup
from hamwise import options
from hamwise.options import source_options
from milter.settings import Settings

if TYPE_CHECKING:
    from classifier.study.corpus import Corpus
    from classifier.study.evaluation.folds import Split
    from classifier.study.listings import Row

DEFAULT_FOLDS = 10
_IF_BARE = {"stem": "english", "stop_words": "english"}


def add_setup(parser: argparse.ArgumentParser, without: tuple[str, ...] = ()) -> None:
    group = parser.add_argument_group("set-up", "Each learner has defaults of its own.")
    if "preset" not in without:
        group.add_argument("--preset", choices=setup.PRESETS, help="plain multinomial naive Bayes")
    group.add_argument(
        "--unlabelled", metavar="SOURCE", action="append", help="more documents, for EM"
    )
    for name, setting in setup.SETTINGS.items():
        flag, about = "--" + name.replace("_", "-"), setting.metadata["about"]
        if name in without:
            continue
        if isinstance(setting.default, bool):
            group.add_argument(flag, action=argparse.BooleanOptionalAction, help=about)
        elif name in _IF_BARE:
            shown, bare = setting.metadata["shown"], _IF_BARE[name]
            group.add_argument(flag, metavar=shown, nargs="?", const=bare, help=about)
        else:
            action = "append" if name == "strip" else "store"
            group.add_argument(flag, metavar=setting.metadata["shown"], action=action, help=about)


def choices_from(args: argparse.Namespace) -> dict[str, Any]:
    given = {name: vars(args).get(name) for name in ("preset", *setup.SETTINGS)}
    given["strip"] = ",".join(args.strip) if args.strip else None
    return {
        name: setup.parse(name, value)[1] if isinstance(value, str) else value
        for name, value in given.items()
        if value is not None
    }


def setup_from(args: argparse.Namespace) -> setup.Setup:
    choices = choices_from(args)
    chosen = setup.resolve(choices)
    setup.check_used(choices, [chosen])
    check_unlabelled(args, [chosen])
    return chosen


def check_unlabelled(args: argparse.Namespace, setups: Sequence[setup.Setup]) -> None:
    """Raises UsageError for documents that EM would not get, or for EM with none to get."""
    if args.unlabelled:
        setup.check_used(["unlabelled"], setups)
    elif all(one.labelled_fraction == 1 for one in setups) and any(
        one.em_rounds != setup.Setup.em_rounds for one in setups
    ):
        raise UsageError(
            "em-rounds has no effect when every document has a label",
            "give --unlabelled or --labelled-fraction",
        )


def add_format(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format", choices=("csv", "text"), help="of the table (default: text for *.txt, else csv)"
    )


def write_listing(target: str, rows: Iterator["Row"], form: str | None) -> None:
    """It holds words of the documents, so a file is for its owner alone. "-" prints it."""
    from classifier.study import listings

    lines = listings.written(rows, form or ("text" if target.lower().endswith(".txt") else "csv"))
    if target == "-":
        sys.stdout.writelines(lines)
    else:
        files.save(Path(target), ["".join(lines).encode()], 0o600)


def check_plot(path: Path, args: argparse.Namespace) -> str:
    """The picture's format."""
    from classifier.study import charts

    if path.suffix[1:].lower() not in charts.FORMATS:
        raise UsageError(f"{path} must end in .svg, .png or .pdf")
    check_output(path, args)
    charts.require()
    return path.suffix[1:].lower()


def add_study(parser: argparse.ArgumentParser, without: tuple[str, ...] = ()) -> None:
    """Everything that a command needs to train and test."""
    source_options.add_sources(parser)
    group = parser.add_argument_group("testing")
    group.add_argument(
        "--folds", metavar="K", type=options.positive, help="stratified cross-validation"
    )
    group.add_argument("--holdout", metavar="F", type=share, help="test on this share")
    group.add_argument("--test", metavar="SOURCE", action="append", help="test on these documents")
    group.add_argument(
        "--test-where", metavar="COLUMN=VALUE", action="append", help="test on these table rows"
    )
    add_setup(parser, without)
    options.add_jobs(parser)
    options.add_settings(parser)


def share(text: str) -> float:
    if not 0 < (value := float(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not between 0 and 1")
    return value


def check_output(path: Path, args: argparse.Namespace) -> None:
    """Before the work and not after it, and so that a slip cannot overwrite a corpus."""
    if path.is_dir() or not path.parent.is_dir():
        raise UsageError(f"cannot write {path}", "name a file in a folder that exists")
    sources = [
        *args.sources,
        *(vars(args).get("test") or ()),
        *(vars(args).get("unlabelled") or ()),
    ]
    if path.resolve() in [Path(source).resolve() for source in sources]:
        raise UsageError(f"{path} is also a source", "name another file to write")


def corpus_from(args: argparse.Namespace, settings: Settings) -> "Corpus":
    from classifier.study.corpus import Corpus

    test, where = None, args.where
    test_sources, test_where = vars(args).get("test"), vars(args).get("test_where")
    if test_sources or test_where:
        test = source_options.documents_from(args, settings, test_sources, test_where, True)
    labelled = source_options.documents_from(args, settings, where=where)
    if test and not (test_sources or where):
        # With one table and only the test rows named, training gets the rest.
        tested = list(test)
        test, taken = iter(tested), {document.source for document in tested}
        labelled = (document for document in labelled if document.source not in taken)
    unlabelled = source_options.documents_from(args, settings, args.unlabelled or (), ())
    corpus = Corpus(labelled, test, unlabelled, args.jobs)
    source_options.note_unused_renamings(args)
    return corpus


def splits_from(args: argparse.Namespace, corpus: "Corpus") -> tuple[list["Split"], str]:
    """The splits that the flags ask for, and that method in words."""
    from classifier.study.evaluation import folds

    if not len(corpus.test):
        return validation_from(args, corpus)
    if args.holdout or args.folds:
        raise UsageError("give either a test set, or --folds or --holdout")
    return [folds.Split(corpus.labelled, corpus.test)], "a separate test set"


def validation_from(args: argparse.Namespace, corpus: "Corpus") -> tuple[list["Split"], str]:
    """As `splits_from`, but always within the training documents."""
    from classifier.study.evaluation import folds

    if args.holdout and args.folds:
        raise UsageError("give either --folds or --holdout")
    labels, seed = corpus.labels[corpus.labelled], choices_from(args).get("seed", 0)
    if args.holdout:
        method = f"a stratified hold-out of {100 * args.holdout:g}%"
        return [folds.held_out(labels, args.holdout, seed)], method
    count = args.folds or max(2, min(DEFAULT_FOLDS, len(labels)))
    return folds.stratified(labels, count, seed), f"stratified {count}-fold cross-validation"
