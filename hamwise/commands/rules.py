"""Allow or block senders, and set a user's threshold. Without --user, a rule is the site's."""

import argparse
import json
import sys
from contextlib import closing

from classifier.errors import DataError, UsageError
from classifier.lessons import spamassassin
from classifier.lessons.rules import THRESHOLD, Rule, checked_threshold, pattern_of
from classifier.lessons.users import SITE
from classifier.scoring.verdict import judge, line_of
from classifier.text import printable
from hamwise import options
from hamwise.teaching import chosen_user, editing, synced
from milter.filtering.outcomes import REQUIRED
from milter.settings import Settings
from milter.teaching.teacher import store_for

_PATTERN = "an address, a domain with its subdomains, or a pattern with * and ?"
_DEFAULT = "default"


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", dest="name", required=True)
    parsers = {}
    for name, action, meaning in (
        ("allow", _add, "never junk these senders, unless the mail is forged"),
        ("block", _add, "always junk these senders"),
        (THRESHOLD, _threshold, "set the probability from which a user's mail is spam"),
        ("list", _list, "show the rules of everyone, or of one user"),
        ("remove", _remove, "remove the rules for these patterns"),
        ("import", _import, "add the lists and the required score of a SpamAssassin file"),
    ):
        parsers[name] = one = actions.add_parser(name, help=meaning, description=meaning)
        one.set_defaults(action=action)
        if action in (_add, _remove):
            one.add_argument("patterns", metavar="PATTERN", nargs="+", help=_PATTERN)
        one.add_argument("--user", metavar="NAME", help="whose rules: a name or an address")
        options.add_json(one)
        options.add_settings(one)
    parsers[THRESHOLD].add_argument("value", metavar="P", help=f"from 0.5 to 1, or '{_DEFAULT}'")
    parsers["import"].add_argument("file", metavar="FILE", help="local.cf, user_prefs, or -")


def run(args: argparse.Namespace) -> int:
    if args.user == "":  # an unset shell variable must not make a rule for everyone
        raise UsageError("--user needs a name", "for the site's rules, leave it out")
    args.action(args, options.settings_from(args))
    return 0


def _add(args: argparse.Namespace, settings: Settings) -> None:
    rules = list(dict.fromkeys(Rule.of(args.name, text) for text in args.patterns))
    with editing(settings) as store:
        store.add_rules(user := options.user_from(args, settings), rules)
    for rule in rules:
        _show(args, user, *rule)


def _threshold(args: argparse.Namespace, settings: Settings) -> None:
    try:
        value = None if args.value == _DEFAULT else checked_threshold(float(args.value))
    except ValueError:
        raise UsageError(f"{args.value!r} is no number", "give one such as 0.95") from None
    with editing(settings) as store:
        store.set_threshold(user := options.user_from(args, settings), value)
    _show(args, user, THRESHOLD, value or _DEFAULT)


def _list(args: argparse.Namespace, settings: Settings) -> None:
    with closing(store_for(settings)) as store:
        synced(store)
        for user in [chosen_user(args.user, settings, store)] if args.user else store.versions():
            if value := store.threshold(user):
                _show(args, user, THRESHOLD, value)
            for rule in store.rules(user):
                _show(args, user, *rule)


def _remove(args: argparse.Namespace, settings: Settings) -> None:
    patterns = list(dict.fromkeys(map(pattern_of, args.patterns)))
    with editing(settings) as store:
        user = chosen_user(args.user, settings, store) if args.user else SITE
        held = {rule.pattern for rule in store.rules(user)}
        if missing := [pattern for pattern in patterns if pattern not in held]:
            remedy = "see `hamwise rules list`, and say --user for a user's rule"
            raise DataError(f"{user or 'the site'} has no rule for {missing[0]}", remedy)
        for pattern in patterns:
            store.remove_rule(user, pattern)
    print(json.dumps({"removed": len(patterns)}) if args.json else f"{len(patterns):,} removed")


def _import(args: argparse.Namespace, settings: Settings) -> None:
    name = args.file
    with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
        data = file.read(spamassassin.MAX_BYTES + 1)
    if len(data) > spamassassin.MAX_BYTES or b"\0\0" in data:
        raise DataError(f"{name} is no text file of at most 8 MiB", "give local.cf or user_prefs")
    found = spamassassin.read(data)
    rules, value = found.winners(), None
    for number, text, reason in () if args.json else found.skipped:
        print(printable(f"skipped line {number}, {text}: {reason}"))
    if not rules and found.required_score is None:
        remedy = "it needs lines such as `welcomelist_from a@example.org`"
        raise DataError(f"{name} has no list of senders and no required_score", remedy)
    user = options.user_from(args, settings)
    # SpamAssassin's usual score stands for the setting, and a point for one unit of log odds.
    if found.required_score is not None and (user or found.required_score != REQUIRED):
        log_odds = line_of(settings.threshold) + found.required_score - REQUIRED
        value = round(judge(max(log_odds, 0)).probability, 6)
    with editing(settings) as store:
        added = store.add_rules(user, rules)
        if found.required_score is not None:
            store.set_threshold(user, value)
    known = len(rules) - added
    if args.json:
        skipped = [dict(zip(("line", "text", "reason"), one, strict=True)) for one in found.skipped]
        counts = {"imported": added, "known": known}
        print(json.dumps(counts | {THRESHOLD: value, "skipped": skipped}))
        return
    print(f"{added:,} imported, {known:,} already known, {len(found.skipped):,} skipped")
    if (score := found.required_score) is not None:
        print(f"required_score {score:g} is the threshold {value or settings.threshold}")


def _show(args: argparse.Namespace, user: str, action: str, value: str | float) -> None:
    if args.json:
        key = "value" if action == THRESHOLD else "pattern"
        print(json.dumps({"user": user, "action": action, key: value}))
    else:
        print(action, printable(str(value)), printable(user) or "(site)", sep="\t")
