"""Copy the message on standard input to standard output, with our verdict headers in place of
any that came with it. The exit code is 0 for spam too. A message that cannot be scored is passed
on marked as unscored or, with on_error = "defer" in the settings, refused with exit code 75.
"""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from classifier.errors import HamwiseError, UsageError
from classifier.text import printable
from hamwise import options
from milter.filtering import guard
from milter.settings import Settings


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_user(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    # The process lives for one message. Looking for garbage among numpy's objects, as they are
    # imported and again at exit, would take a tenth of its time.
    gc.disable()
    from milter.filtering import screening, tagging

    gc.freeze()
    if not (sys.stdin and sys.stdout):
        raise UsageError("standard input or output is closed", "pipe a message through the filter")
    raw = sys.stdin.buffer.read()
    # If the settings file is bad, the default for on_error keeps the mail moving.
    settings = Settings(state=args.state) if args.state else Settings()
    seen: list[screening.Screened] = []
    try:
        settings = options.settings_from(args)
        screener = screening.Screener(settings)
        if screener.scorer.is_behind():  # after an upgrade, say, where no daemon runs
            with suppress(HamwiseError):  # a bad store leaves the mail to the base model
                screener.scorer.refresh()
        screener.observers.append(seen.append)
        with _time_limit():
            outcome = screener.screen(raw, [args.user] if args.user else [], door="filter")
        _report(seen[0].error, settings)
    except Exception as error:
        _report(error, settings)
        outcome = screening.unscored(settings)
    if outcome.action != "defer":
        # Not sys.stdout, which under PYTHONUNBUFFERED may write a part and report no error.
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            head, rest = tagging.tagged_head(raw, outcome)
            output.writelines((head, memoryview(raw)[rest:]))
    if seen and settings.history_days:
        with suppress(Exception):  # the mail is out, and nothing may fail it now
            from milter.filtering.history.recording import record

            record(screener, seen[0])
    return os.EX_TEMPFAIL if outcome.action == "defer" else 0


@contextmanager
def _time_limit() -> Iterator[None]:
    def give_up(*_: object) -> None:
        raise guard.StalledError(f"it took over {guard.PATIENCE} seconds")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(guard.PATIENCE)
    try:
        yield
    finally:
        signal.alarm(0)


def _report(error: Exception | None, settings: Settings) -> None:
    """Count and log a message that has no score."""
    if error is None:
        return
    from milter.filtering import activity

    activity.add(settings.state, {"unscored": 1})
    # Unbuffered, so that a closed or full log cannot fail the exit and hold up the mail.
    if sys.stderr:
        with suppress(OSError):
            line = f"hamwise: not scored: {printable(str(error) or repr(error))}\n"
            os.write(sys.stderr.fileno(), line.encode())
