"""The `hamwise` command: picks a module from `hamwise.commands` and reports its errors.

Only the chosen command is imported, because some run once per message.
"""

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import NoReturn

from classifier.errors import HamwiseError, UsageError
from classifier.text import printable
from hamwise import __version__

COMMANDS = {
    "filter": "tag the message on standard input, for procmail and the like",
    "classify": "print a verdict for each message",
    "explain": "show the words and headers that decided a verdict",
    "learn": "teach the filter from messages or whole mailboxes",
    "lessons": "list, export, import or erase what was taught",
    "rules": "allow or block senders, and set a user's threshold",
    "history": "show what happened to recent mail, and why",
    "link": "print a link that signs someone in to the web page",
    "serve": "run the daemon: SMTP, LMTP, milter, spamd, Maildirs, IMAP and the web page",
    "status": "show the model, the lessons and recent verdicts",
    "doctor": "check the set-up and say how to mend it",
    "train": "build a model from labelled documents",
    "evaluate": "measure a model or a learner on labelled documents",
    "compare": "test whether one set-up beats another on the same folds",
    "sweep": "try settings over ranges and plot the result",
    "inspect": "show a model's top words, tree or word table",
    "report": "write a study of a corpus as PDF and HTML",
    "completion": "print a completion script for a shell",
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}", f"see `{self.prog} --help`")


def build_parser(only: str | None = None) -> Parser:
    """The parser for one command, or for all of them."""
    parser = Parser(prog="hamwise", description="A statistical spam filter.")
    parser.add_argument("--version", action="version", version=f"hamwise {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name in [only] if only else COMMANDS:
        module = import_module(f"hamwise.commands.{name}")
        command = commands.add_parser(name, help=COMMANDS[name], description=module.__doc__)
        module.configure(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: list[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    try:
        args = build_parser(argv[0] if argv and argv[0] in COMMANDS else None).parse_args(argv)
        code: int = args.run(args)
        sys.stdout.flush()
        return code
    except HamwiseError as error:
        return _fail(str(error), error.exit_code)
    except BrokenPipeError:
        # The reader has gone, so keep Python's last flush from complaining too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _fail(cause, os.EX_NOINPUT if isinstance(error, FileNotFoundError) else os.EX_IOERR)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def script() -> NoReturn:
    """The entry point of a process, which may tune the interpreter as `main` may not."""
    # We use processes for the cores; BLAS threads only slow the start and spin.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.argv[1:2] != ["serve"]:  # a daemon's cycles can hold whole messages
        gc.set_threshold(50_000)  # imports and mail make many small objects, and few cycles
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a letter
    code = main()
    if sys.argv[1:2] in (["filter"], ["classify"], ["learn"], ["train"]) and code == 0:
        atexit._run_exitfuncs()  # a temporary folder may have to go
        os._exit(0)  # all is flushed, and tidying up would add a tenth to one message's time
    sys.exit(code)


def _fail(cause: str, code: int) -> int:
    print("hamwise:", printable(cause), file=sys.stderr)
    return code
