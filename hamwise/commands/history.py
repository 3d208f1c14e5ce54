"""Show what happened to recent mail, the latest first: its verdict, what was done, and why.

Each word of TEXT is looked for in the sender, recipient, subject, Message-ID and queue id.
"""

import argparse
import json
import sys
from datetime import datetime
from typing import Any

from classifier.text import printable
from hamwise import options
from milter.filtering.history.entry import ACTIONS, Entry
from milter.filtering.history.reading import History
from milter.filtering.reasons import sentence

_REASONS = 3


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("text", metavar="TEXT", nargs="*", help="what to look for")
    add("--user", metavar="NAME", help="only this user's mail")
    add("--verdict", choices=("ham", "unsure", "spam", "unscored"), help="only mail judged so")
    add("--days", metavar="N", type=options.positive, help="only the last N days")
    add("--limit", metavar="N", type=options.positive, help="entries (default: 50; --json: 1000)")
    options.add_json(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_from(args)
    user = None if args.user is None else options.user_from(args, settings)
    limit = args.limit or (1000 if args.json else 50)
    entries = History(settings).search(
        " ".join(args.text), user=user, verdict=args.verdict, days=args.days, limit=limit + 1
    )
    for entry in entries[:limit]:
        print(json.dumps(_facts(entry)) if args.json else "\n".join(map(printable, _lines(entry))))
    if len(entries) > limit:
        print(f"hamwise: these are the latest {limit:,}; --limit shows more", file=sys.stderr)
    elif not entries and not args.json:
        print(
            "No such mail." if settings.history_days else "No history is kept: history_days is 0."
        )
    return 0


def _facts(entry: Entry) -> dict[str, Any]:
    return entry._asdict() | {
        "time": datetime.fromtimestamp(entry.time).astimezone().isoformat(timespec="seconds"),
        "identity": entry.identity.hex(),
        "probability": entry.probability,
        "reasons": [term._asdict() | {"sentence": sentence(term)} for term in entry.reasons],
        "words": dict(entry.words),
        "corrected": entry.corrected,
    }


def _lines(entry: Entry) -> list[str]:
    score = "" if entry.probability is None else f" {entry.probability:.4f}"
    fate = [f"{ACTIONS[entry.action]} ({f'{entry.door} {entry.queue_id}'.strip()})"]
    if entry.taught:
        fate.append(f"{'corrected to' if entry.corrected else 'confirmed as'} {entry.taught}")
    main = [term for term in entry.reasons if term.group != "prior"][:_REASONS]
    return [
        f"{datetime.fromtimestamp(entry.time):%Y-%m-%d %H:%M}  {entry.verdict}{score}  "
        f"for {entry.user or 'the site'}: {', then '.join(fate)}",
        f"    From     {entry.sender}",
        f"    Subject  {entry.subject}",
        *(f"    {term.weight:+7.2f}  {sentence(term)}" for term in main),
    ]
