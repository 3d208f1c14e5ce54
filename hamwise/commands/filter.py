"""Copy the message on standard input to standard output, with our verdict headers in place of
any that came with it. The exit code is 0 for spam too. A message that cannot be scored is passed
on marked as unscored or, with on_error = "defer" in the settings, refused with exit code 75.
"""

import argparse
import os
import sys

from classifier.text import printable
from hamwise import options
from milter import screening, tagging
from milter.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_user(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    raw = sys.stdin.buffer.read()
    settings = Settings()  # if the file is bad, the default for on_error keeps the mail moving
    try:
        settings = options.settings_from(args)
        screener = screening.Screener(settings)
        screener.observers.append(lambda screened: _complain(screened.error))
        outcome = screener.screen(raw, [args.user] if args.user else [], door="filter")
    except Exception as error:
        _complain(error)
        outcome = screening.unscored(settings)
    if outcome.action == "defer":
        return os.EX_TEMPFAIL
    sys.stdout.buffer.write(tagging.tag(raw, outcome))
    return 0


def _complain(error: Exception | None) -> None:
    if error:
        print("hamwise: not scored:", printable(str(error) or repr(error)), file=sys.stderr)
