"""List, export, import or erase what was taught."""

import argparse
import io
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from classifier import files, loading
from classifier.errors import MissingInputError, UsageError
from classifier.lessons import transfer
from classifier.lessons.lesson import Lesson
from classifier.lessons.store import Store
from classifier.lessons.users import SITE
from classifier.mail.decoding import header_text
from classifier.text import printable
from hamwise import options
from hamwise.teaching import synced, teaching
from milter.settings import Settings
from milter.teaching.teacher import store_for

_PER_COMMIT = 1024


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    parsers = {}
    for name, action, meaning in (
        ("list", _list, "count each user's lessons, or show those of one"),
        ("export", _export, "write the lessons of everyone, or of one user, as JSON Lines"),
        ("import", _import, "add the lessons of an export; --user or --site takes them over"),
        ("erase", _erase, "remove lessons for good, with their text and weights"),
    ):
        parsers[name] = one = actions.add_parser(name, help=meaning, description=meaning)
        one.set_defaults(action=action)
        whose = one.add_mutually_exclusive_group(required=name == "erase")
        whose.add_argument("--user", metavar="NAME", help="a name or an address")
        whose.add_argument("--site", action="store_true", help="the lessons that count for all")
        if name == "erase":
            whose.add_argument("--all", action="store_true", help="the site's and every user's")
        if name in ("import", "erase"):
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
            for lesson in store.lessons(user):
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
    with closing(store_for(settings)) as store:
        synced(store)
        user = _chosen(args, settings, store)
        users = store.counts() if user is None else [user]
        lines = transfer.export(chain.from_iterable(map(store.lessons, users)))
        if args.output in (None, "-"):
            sys.stdout.buffer.writelines(lines)
        else:
            files.save(Path(args.output), lines, 0o600)


def _import(args: argparse.Namespace, settings: Settings) -> None:
    scorer = options.scorer_from(settings, loading.load(settings.model), read_only=False)
    with _rereadable(args.file) as file:
        # Read through once, so that a bad file changes nothing.
        owners = {lesson.user for lesson in transfer.parse(args.file, file)}
        if (args.user or args.site) and len(owners) > 1:
            raise UsageError(f"{args.file} has several users' lessons", "export just one's")
        file.seek(0)
        lessons, news = transfer.parse(args.file, file), []
        with teaching(settings, scorer) as teacher:
            names = {
                owner: SITE if args.site else teacher.users.name(args.user or owner)
                for owner in owners
            }
            while batch := list(islice(lessons, _PER_COMMIT)):
                news += teacher.store.teach(o._replace(user=names[o.user]) for o in batch)
    added, known = news.count(True), news.count(False)
    said = f"{added:,} imported, {known:,} already known"
    print(json.dumps({"imported": added, "known": known}) if args.json else said)


def _erase(args: argparse.Namespace, settings: Settings) -> None:
    with teaching(
        settings, options.scorer_from(settings, loading.load(settings.model), read_only=False)
    ) as teacher:
        user = _chosen(args, settings, teacher.store)
        users = teacher.store.counts() if user is None else [user]
        erased = sum(map(teacher.store.erase, users))
    print(json.dumps({"erased": erased}) if args.json else f"{erased:,} erased")


def _chosen(args: argparse.Namespace, settings: Settings, store: Store) -> str | None:
    """None for everyone. A stored name stays within reach after it has become an alias."""
    if not args.user:
        return SITE if args.site else None
    return str(args.user) if args.user in store.counts() else options.user_from(args, settings)


def _described(lesson: Lesson) -> dict[str, str]:
    message = lesson.message()
    return {
        "user": lesson.user,
        "identity": lesson.identity.hex(),
        "label": lesson.label,
        "date": header_text(message.headers.get(b"date", b"")),
        "from": message.sender,
        "subject": message.subject,
    }


@contextmanager
def _rereadable(name: str) -> Iterator[TextIO]:
    if name != "-" and not Path(name).exists():
        raise MissingInputError(f"{name}: no such file")
    with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as source:
        if source.seekable():
            yield io.TextIOWrapper(source, "utf-8")
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            yield io.TextIOWrapper(copy, "utf-8")
