"""Teach the filter from messages or whole mailboxes. Without a flag, each message teaches the
label that its source gives it. In a mailbox, Junk is spam, and nothing is taught by Trash, Drafts,
mail that lies where hamwise itself filed it, or spam that lies among the good mail. Without
--user, the lessons count for everyone.
"""

import argparse
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from classifier import loading
from classifier.errors import DataError, HamwiseError, UsageError
from classifier.models.model import Model
from classifier.text import printable
from hamwise import options
from hamwise.options import source_options
from hamwise.teaching import teaching
from milter.filtering.screening import Screener
from milter.settings import Settings
from milter.teaching.bulk import FORGET, RESULTS, BulkLesson, Orders
from milter.teaching.teacher import Teacher


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_mutually_exclusive_group()
    for action, meaning in (
        ("spam", "these messages are spam"),
        ("ham", "these messages are good mail"),
        (FORGET, "undo the lessons of these messages"),
    ):
        actions.add_argument(
            f"--{action}", dest="action", action="store_const", const=action, help=meaning
        )
    for flag, meaning in (
        ("--attached", "take the messages attached to each one, and not the cover"),
        ("--all", "learn every watched Maildir and IMAP account, each for its own user"),
        ("--dry-run", "say what each folder would teach, and change nothing"),
    ):
        parser.add_argument(flag, action="store_true", help=meaning)
    source_options.add_sources(parser, nargs="*")
    options.add_model(parser)
    options.add_user(parser)
    options.add_jobs(parser)
    options.add_json(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    _check(args)
    settings = options.settings_from(args)
    source_options.default_to_owner(args, settings)
    sources = [source_options.documents_from(args, settings, [one]) for one in args.sources]
    model = loading.load(settings.model)
    scorer = options.scorer_from(settings, model, read_only=args.dry_run)
    orders = Orders(args.action, args.attached, args.dry_run, args.jobs)
    with (
        closing(Teacher(settings, scorer))
        if args.dry_run
        else teaching(settings, scorer, args.jobs) as teacher
    ):
        _take_proofs(teacher, model, orders, settings.authserv_id)
        if args.all:
            return _learn_all(args, settings, teacher, model, orders)
        bulk = BulkLesson(teacher, model, args.user or "", orders)
        bulk.run(sources)
    results = bulk.results
    if not results and not args.action:
        raise DataError(f"{args.sources[0]} holds no messages that are labelled ham or spam")
    if results.keys() == {"nothing_attached"}:
        raise DataError(
            f"{args.sources[0]} has no message attached",
            "forward mail as an attachment, or leave out --attached",
        )
    _report(args, bulk, {"dropped": teacher.store.dropped})
    if args.user:
        from milter.mailboxes import watched

        if doubt := watched.doubt_about(settings, args.user):
            print("hamwise:", printable(doubt), file=sys.stderr)
    return 0


def _take_proofs(teacher: Teacher, model: Model, orders: Orders, authserv_id: str) -> None:
    """From our seals and the server's results, so that a forgery's lesson harms no real sender."""
    if not orders.dry_run:  # a Screener makes the seal's key
        settings = replace(teacher.settings, authserv_id=authserv_id, dns="", topic_model="")
        teacher.proof_of = Screener(settings, lambda _: model).proof_of


def _check(args: argparse.Namespace) -> None:
    if args.user == "":  # an unset shell variable must not teach everyone
        raise UsageError("--user needs a name", "to teach the site, leave it out")
    if args.attached and not args.action:
        raise UsageError("--attached needs --spam, --ham or --forget")
    if args.all and (args.sources or args.action):
        raise UsageError("--all learns each mailbox by its folders", "give no SOURCE and no label")
    if not (args.all or args.sources):
        raise UsageError("there is nothing to learn from", "name a SOURCE, or give --all")


def _learn_all(
    args: argparse.Namespace, settings: Settings, teacher: Teacher, model: Model, orders: Orders
) -> int:
    """One mailbox that cannot be read does not stop the others, but shows in the exit code."""
    from milter.mailboxes import watched

    code = 0
    for mailbox in watched.mailboxes(settings, args.user):
        bulk, dropped = BulkLesson(teacher, model, mailbox.user, orders), teacher.store.dropped
        _take_proofs(teacher, model, orders, mailbox.authserv_id or settings.authserv_id)
        try:
            bulk.run([mailbox.documents()])
        except (OSError, HamwiseError) as error:
            print(printable(f"hamwise: {mailbox.name}: {error}"), file=sys.stderr)
            code = getattr(error, "exit_code", os.EX_IOERR)
        else:
            about = {"mailbox": mailbox.name, "user": mailbox.user}
            title = f"{mailbox.name}, for {mailbox.user or 'the site'}: "
            _report(args, bulk, {"dropped": teacher.store.dropped - dropped, **about}, title)
    return code


def _report(
    args: argparse.Namespace, bulk: BulkLesson, more: dict[str, object], title: str = ""
) -> None:
    results = bulk.results
    if args.json:
        folders = {"folders": bulk.by_folder} if args.dry_run else {}
        print(json.dumps({result: results[result] for result in RESULTS} | more | folders))
        return
    if args.dry_run:
        for folder in sorted(filter(None, bulk.by_folder)):
            print(printable(f"{folder}: {', '.join(_said(bulk.by_folder[folder]))}"))
    summary = ", ".join(_said(results)) or "no messages"
    print(
        printable(title + summary + " (a dry run: nothing was changed)" * args.dry_run), flush=True
    )


def _said(counts: Counter[str]) -> Iterator[str]:
    return (f"{counts[result]:,} {words}" for result, words in RESULTS.items() if counts[result])
