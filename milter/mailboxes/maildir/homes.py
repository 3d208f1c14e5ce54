"""Which Maildirs the settings name, and whose each one is.

Only a single Maildir, given without a wildcard, teaches the site. Any other has a user of its
own, and where the path leaves doubt it gets a private name that no recipient maps to.
"""

import glob
import hashlib
import os
import re
from collections import Counter
from pathlib import PurePath
from typing import NamedTuple

from classifier.corpus import maildirs
from classifier.errors import SettingsError
from classifier.lessons.users import SITE, Users
from milter.settings import Settings

_DOMAIN = re.compile(r"[\w-]+(\.[\w-]+)+")


class Home(NamedTuple):
    path: str
    user: str
    given: int  # how many levels of the path the settings spell out; users control the rest


class Search(NamedTuple):
    homes: dict[str, Home]
    waypoints: set[str]  # folders in which a change may bring or remove a Maildir


def find(settings: Settings) -> dict[str, Home]:
    return search(settings).homes


def check(settings: Settings) -> None:
    """Raises SettingsError for settings that could not work, or would mix users' lessons."""
    template = settings.maildir_user
    for pattern in settings.maildir:
        if "**" in pattern:
            raise SettingsError(f"maildir {pattern!r}: write one * for each level, not **")
        wildcards = sum(map(glob.has_magic, _levels(pattern)))
        try:
            named = {_fill(template, word, word, [word] * wildcards) for word in "ab"}
        except (LookupError, ValueError, AttributeError, TypeError) as error:
            raise SettingsError(
                f"maildir_user {template!r} does not fit {pattern!r}: it may hold {{name}}, "
                "{domain}, and {1}, {2} and so on for what each wildcard matched"
            ) from error
        if template and wildcards and len(named) == 1:
            raise SettingsError(
                f"all Maildirs in {pattern!r} would teach the user {template!r}: drop --user, "
                "or make maildir_user a template such as '{name}@example.org'"
            )


def search(settings: Settings) -> Search:
    patterns = list(dict.fromkeys(map(_levels, settings.maildir)))
    alone = len(patterns) == 1 and not any(map(glob.has_magic, patterns[0]))
    found: dict[str, Home] = {}
    waypoints: set[str] = set()
    for levels in patterns:
        wild = [at for at, level in enumerate(levels) if glob.has_magic(level)]
        for match in _matches(levels, waypoints):
            if root := _maildir_in(match, waypoints):
                template = settings.maildir_user
                user = SITE if alone and not template else _owner(root, wild, template)
                found.setdefault(root, Home(root, user, wild[0] if wild else len(levels)))

    users = settings.users()
    spelling = Users(delimiter=settings.recipient_delimiter)
    claims = Counter(spelling.name(home.user) for home in found.values())
    chosen = alone or (settings.maildir_user and "{" not in settings.maildir_user)
    homes = {}
    for path, home in found.items():
        plain = spelling.name(home.user)
        twins = claims[plain] > 1 and sum(h.user == plain for h in found.values()) > 1
        # "bob+old" or "Bob" must not teach bob, nor may two Maildirs that are both called bob.
        sure = plain == home.user.lower() and (claims[plain] == 1 or plain == home.user)
        if not chosen and (not plain or not sure or twins):
            home = home._replace(
                user="maildir-" + hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
            )
        if not any(str(parent) in found for parent in PurePath(path).parents):
            homes[path] = home._replace(user=users.name(home.user))
    return Search(homes, waypoints)


def _levels(pattern: str) -> tuple[str, ...]:
    return PurePath(os.path.abspath(os.path.expanduser(pattern))).parts


def _matches(levels: tuple[str, ...], waypoints: set[str]) -> list[str]:
    paths, wild = ["/"], False
    for level in levels[1:]:
        below = [
            match
            for path in paths
            for match in sorted(glob.glob(os.path.join(glob.escape(path), level)))
            if os.path.isdir(match)
        ]
        wild = wild or glob.has_magic(level)
        if wild or not below:
            waypoints.update(paths)
        paths = below
    waypoints.update(map(os.path.dirname, paths))
    return paths


def _maildir_in(path: str, waypoints: set[str]) -> str | None:
    if not (root := maildirs.root_in(path)):
        inboxes = (inbox for _, inbox in maildirs.inbox_places(path) if os.path.isdir(inbox))
        waypoints.update(map(os.path.normpath, inboxes))
    return root


def _owner(root: str, wild: list[int], template: str) -> str:
    """The user as the path spells it, or "" if it does not say."""
    levels = PurePath(root).parts
    at = wild[-1] if wild else len(levels) - 1
    while at and levels[at] in maildirs.NAMES_IN_HOME and at not in wild:
        at -= 1
    name = levels[at]
    domain = levels[at - 1] if at and _DOMAIN.fullmatch(levels[at - 1]) else ""
    if template:
        return _fill(template, name, domain, [levels[place] for place in wild])
    if "@" in name:
        return name
    # In /home/*/Mail/* the last level is an account's name, which many people may share.
    if any(place < at - bool(domain) for place in wild):
        return ""
    return f"{name}@{domain}" if domain else name


def _fill(template: str, name: str, domain: str, matched: list[str]) -> str:
    return template.format("", *matched, name=name, domain=domain)
