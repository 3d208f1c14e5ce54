"""Flags that several commands share."""

import argparse
import os
import sys
from typing import TYPE_CHECKING

from classifier.errors import StoreError
from classifier.lessons.users import SITE
from classifier.text import printable
from milter import settings
from milter.settings import Settings
from milter.settings.schema import NAMES

if TYPE_CHECKING:
    from classifier.models.model import Model
    from classifier.scoring.scorer import Scorer


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def add_settings(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", metavar="FILE", help="the settings file")
    parser.add_argument("--state", metavar="FOLDER", help="where lessons and counts are kept")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", metavar="FILE", help="a model file, or 'none' (default: the shipped model)"
    )


def add_user(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", metavar="NAME", help="whose lessons: a name or an address")


def add_jobs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs",
        metavar="N",
        type=positive,
        default=len(os.sched_getaffinity(0)),
        help="processes to use (default: one per core)",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="write JSON")


def settings_from(args: argparse.Namespace) -> Settings:
    """The settings file, overridden by each given flag that has a setting's name."""
    flags = {name: value for name, value in vars(args).items() if name in NAMES}
    return settings.load(args.config, **flags)


def scorer_from(settings: Settings, model: "Model", *, read_only: bool = True) -> "Scorer":
    """Catches up with lessons that were taught under another model, as after an upgrade."""
    from milter.filtering.screening import scorer_for  # `history` and `link` need no numpy

    scorer = scorer_for(settings, model, read_only=read_only)
    try:
        if os.path.exists(settings.state) and not os.access(settings.state, os.R_OK | os.X_OK):
            raise StoreError(f"cannot enter {settings.state}", "run this as its owner")
        if scorer.is_behind():
            scorer.refresh()
    except StoreError as error:
        print(f"hamwise: some lessons do not count: {printable(str(error))}", file=sys.stderr)
    return scorer


def user_from(args: argparse.Namespace, settings: Settings) -> str:
    return settings.users().name(args.user) if args.user else SITE
