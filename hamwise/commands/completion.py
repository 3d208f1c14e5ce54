"""Print a completion script. For bash: eval "$(hamwise completion bash)"."""

import argparse

import shtab

from hamwise.cli import build_parser


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS, help="the shell to write for")


def run(args: argparse.Namespace) -> int:
    print(shtab.complete(build_parser(), args.shell))
    return 0
