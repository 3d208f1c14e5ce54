"""Flags that several commands share."""

import argparse
import os

from milter import settings
from milter.settings import Settings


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
    flags = {name: value for name, value in vars(args).items() if name in settings.NAMES}
    return settings.load(args.config, **flags)
