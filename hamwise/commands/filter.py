"""Copy the message on standard input to standard output, with our verdict headers in place of
any that came with it. The exit code is 0 for spam too. A message that cannot be scored is passed
on marked as unscored or, with on_error = "defer" in the settings, refused with exit code 75.
"""

import argparse
import os
import sys
from contextlib import suppress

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
    # If the settings file is bad, the default for on_error keeps the mail moving.
    settings = Settings(state=args.state) if args.state else Settings()
    try:
        settings = options.settings_from(args)
        screener = screening.Screener(settings)
        screener.observers.append(lambda screened: _report(screened.error, settings))
        outcome = screener.screen(raw, [args.user] if args.user else [], door="filter")
    except Exception as error:
        _report(error, settings)
        outcome = screening.unscored(settings)
    if outcome.action == "defer":
        return os.EX_TEMPFAIL
    sys.stdout.buffer.write(tagging.tag(raw, outcome))
    return 0


def _report(error: Exception | None, settings: Settings) -> None:
    """Count and log a message that has no score."""
    if error is None:
        return
    from milter import activity

    activity.add(settings.state, {"unscored": 1})
    # Unbuffered, so that a closed or full log cannot fail the exit and hold up the mail.
    if sys.stderr:
        with suppress(OSError):
            line = f"hamwise: not scored: {printable(str(error) or repr(error))}\n"
            os.write(sys.stderr.fileno(), line.encode())
