"""Teach the filter from messages or whole mailboxes. Without a flag, each message teaches the
label that its source gives it: in a Maildir, Junk is spam, and Trash, Drafts and mail that lies
where hamwise itself filed it teach nothing. Without --user, the lessons count for everyone.
"""

import argparse
import json
from itertools import chain

from classifier import loading
from classifier.corpus.batches import with_progress
from classifier.errors import DataError, UsageError
from hamwise import options
from hamwise.options import source_options
from hamwise.teaching import teaching
from milter.teaching.bulk import FORGET, RESULTS, BulkLesson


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
    source_options.add_sources(parser)
    options.add_model(parser)
    options.add_user(parser)
    options.add_jobs(parser)
    options.add_json(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    if args.user == "":  # an unset shell variable must not teach everyone
        raise UsageError("--user needs a name", "to teach the site, leave it out")
    settings = options.settings_from(args)
    sources = [(one, source_options.documents_from(args, settings, [one])) for one in args.sources]
    scorer = options.scorer_from(settings, loading.load(settings.model), read_only=False)
    with teaching(settings, scorer) as teacher:
        bulk = BulkLesson(teacher, args.user or "", args.action)
        documents = chain.from_iterable(bulk.chosen(*source) for source in sources)
        bulk.run(with_progress(documents, "Learning"), args.jobs)
    if not bulk.results.total() and not args.action:
        raise DataError(f"{args.sources[0]} holds no messages that are labelled ham or spam")
    counts = {result: bulk.results[result] for result in RESULTS}
    if args.json:
        print(json.dumps(counts | {"dropped": teacher.store.dropped}))
    else:
        said = [f"{count:,} {RESULTS[result]}" for result, count in counts.items() if count]
        print(", ".join(said) or "no messages")
    return 0
