"""List, export, import, erase or repair what was taught. All but `list` take in known senders and
rules too.
"""

import argparse
import io
import json
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TextIO

from classifier import files, loading
from classifier.errors import DataError, MissingInputError, StoreError, UsageError
from classifier.lessons import transfer
from classifier.lessons.change import Change
from classifier.lessons.lesson import Lesson
from classifier.lessons.records import usable
from classifier.lessons.store import Store
from classifier.lessons.users import SITE
from classifier.mail.decoding import header_text
from classifier.text import printable
from hamwise import options
from hamwise.teaching import chosen_user, synced, teaching, warn
from milter.filtering.history import writing as history
from milter.filtering.screening import scorer_for
from milter.settings import Settings
from milter.teaching.teacher import Teacher, store_for
from milter.web.sessions import Sessions

_PER_COMMIT = 1024
_NAMED = 10  # damaged lines


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    parsers = {}
    for name, action, meaning in (
        ("list", _list, "count each user's lessons, or show those of one"),
        ("export", _export, "write the lessons of everyone, or of one user, as JSON Lines"),
        ("import", _import, "add the lessons of an export; --user or --site takes them over"),
        ("erase", _erase, "remove lessons, known senders, rules and history for good"),
        ("repair", _repair, "remove the records that are damaged"),
    ):
        parsers[name] = one = actions.add_parser(name, help=meaning, description=meaning)
        one.set_defaults(action=action, user=None)
        if name != "repair":
            whose = one.add_mutually_exclusive_group(required=name == "erase")
            whose.add_argument("--user", metavar="NAME", help="a name or an address")
            whose.add_argument("--site", action="store_true", help="the lessons that count for all")
        if name == "erase":
            whose.add_argument("--all", action="store_true", help="the site's and every user's")
        if name in ("import", "erase", "repair"):
            options.add_model(one)
        if name != "export":
            options.add_json(one)
        options.add_settings(one)
    parsers["export"].add_argument("--output", metavar="FILE", help="default: standard output")
    parsers["import"].add_argument("file", metavar="FILE", help="an export, or -")


def run(args: argparse.Namespace) -> int:
    if args.user == "":  # an unset shell variable must not erase the site
        raise UsageError("--user needs a name", "for the site's lessons say --site")
    args.action(args, options.settings_from(args))
    return 0


def _list(args: argparse.Namespace, settings: Settings) -> None:
    with closing(store_for(settings)) as store:
        synced(store)
        if (user := _chosen(args, settings, store)) is not None:
            for lesson in (one for one in store.lessons(user) if not one.inferred):
                facts = _described(lesson)
                columns = facts["label"], facts["date"], facts["from"], facts["subject"]
                print(json.dumps(facts) if args.json else "\t".join(map(printable, columns)))
        elif args.json:
            for user, count in store.counts().items():
                print(json.dumps({"user": user, **count._asdict()}))
        else:
            print(f"{'ham':>8} {'spam':>8} {'inferred':>8} {'KiB':>8}  user")
            for user, (ham, spam, size, inferred) in store.counts().items():
                figures = f"{ham:8,} {spam:8,} {inferred:8,} {size / 1024:8,.0f}"
                print(f"{figures}  {printable(user) or '(site)'}")


def _export(args: argparse.Namespace, settings: Settings) -> None:
    damaged = 0

    def sound(users: list[str]) -> Iterator[Change]:
        nonlocal damaged
        for user in users:
            for change in map(usable, store.records(user)):
                damaged += not change
                yield from [change] if change else []

    with closing(store_for(settings)) as store:
        synced(store)
        user = _chosen(args, settings, store)
        lines = transfer.export(sound(list(store.versions()) if user is None else [user]))
        if args.output in (None, "-"):
            sys.stdout.buffer.writelines(lines)
            sys.stdout.buffer.flush()
        else:
            files.save(Path(args.output), lines, 0o600)
        store.database.check("integrity_check")  # a damaged index would hide records
    if damaged:
        cause = f"the export has all but the damaged records, of which there are {damaged:,}"
        raise StoreError(cause, "run `hamwise lessons repair`")


def _import(args: argparse.Namespace, settings: Settings) -> None:
    owners, damaged, results = set[str](), 0, Counter[str]()
    with _rereadable(args.file) as file:
        # Read through once, so that a file that is cut off or is no export changes nothing.
        for one in transfer.parse(args.file, file):
            if isinstance(one, Change):
                owners.add(one.user)
            elif (damaged := damaged + 1) <= _NAMED:
                warn(str(one))
        if (args.user or args.site) and len(owners) > 1:
            raise UsageError(f"{args.file} has several users' lessons", "export just one's")
        file.seek(0)
        changes = (one for one in transfer.parse(args.file, file) if isinstance(one, Change))
        with _teaching(settings) as teacher:
            names = {
                owner: SITE if args.site else teacher.users.name(args.user or owner)
                for owner in owners
            }
            while batch := list(islice(changes, _PER_COMMIT)):
                results += teacher.store.restore(o._replace(user=names[o.user]) for o in batch)
    counts = {result: results[result] for result in ("imported", "known", "outdated")}
    said = f"{counts['imported']:,} imported, {counts['known']:,} already known"
    if counts["outdated"]:
        said += f", {counts['outdated']:,} left out as corrected since"
    print(json.dumps(counts) if args.json else said)
    if damaged:
        raise DataError(f"all of {args.file} was read but its damaged lines: {damaged:,}")


def _erase(args: argparse.Namespace, settings: Settings) -> None:
    with _teaching(settings) as teacher:
        user = _chosen(args, settings, teacher.store)
        users = list(teacher.store.versions()) if user is None else [user]
        erased = teacher.store.erase(*users)
        history.erase(settings, user)
        Sessions(settings.state).end_all(user)
    print(json.dumps({"erased": erased}) if args.json else f"{erased:,} erased")


def _repair(args: argparse.Namespace, settings: Settings) -> None:
    with _teaching(settings) as teacher:
        removed = teacher.store.repair()
    print(json.dumps({"removed": removed}) if args.json else f"{removed:,} removed as damaged")


def _teaching(settings: Settings) -> AbstractContextManager[Teacher]:
    return teaching(settings, scorer_for(settings, loading.load(settings.model)))


def _chosen(args: argparse.Namespace, settings: Settings, store: Store) -> str | None:
    """None for everyone."""
    if not args.user:
        return SITE if args.site else None
    return chosen_user(args.user, settings, store)


def _described(lesson: Lesson) -> dict[str, str]:
    """Hashed features have nothing to show, and neither has a damaged lesson."""
    facts = {"user": lesson.user, "identity": lesson.identity.hex(), "label": lesson.label}
    try:
        message = lesson.message()
    except StoreError:
        shown = "(no text is kept)" if lesson.is_hashed else "(damaged)"
        return facts | {"date": "", "from": "", "subject": shown}
    date = header_text(message.headers.get(b"date", b""))
    return facts | {"date": date, "from": message.sender, "subject": message.subject}


@contextmanager
def _rereadable(name: str) -> Iterator[TextIO]:
    if name != "-" and not Path(name).exists():
        raise MissingInputError(f"{name}: no such file")
    with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as source:
        if source.seekable():
            yield io.TextIOWrapper(source, "utf-8", "replace")
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            yield io.TextIOWrapper(copy, "utf-8", "replace")
