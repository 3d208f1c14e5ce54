"""All the checks, in the order in which they are shown."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from classifier.errors import HamwiseError
from milter import running
from milter.doctor import accounts, duties, local, maildirs, postfix, senders
from milter.doctor.findings import Finding, Site, from_error
from milter.doctor.next_hop import NextHop
from milter.settings import Settings
from milter.settings.addresses import parse_address
from milter.settings.schema import LISTENERS


def findings(
    settings: Settings, file: Path | None = None, postfix_folder: str | None = None
) -> Iterator[tuple[str, Finding]]:
    """Each with its topic. `file` is where the settings came from. It may wait on servers."""
    site = _site(settings)
    hop = NextHop()
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "settings": lambda: local.settings_file(site, file),
        "model": lambda: local.models(site),
        "state": lambda: local.state(site),
        "lessons": lambda: local.lessons(site),
        "history": lambda: local.history(site),
        "daemon": lambda: local.daemon(site),
        "next hop": lambda: hop.check(site),
        "maildir": lambda: maildirs.check(site),
        "imap": lambda: accounts.check(site),
        "postfix": lambda: postfix.check(site, postfix_folder, hop.lacks_smtputf8),
        "dns": lambda: senders.check(site),
        "tagging": lambda: duties.tagging(site),
        "filing": lambda: duties.filing(site),
        "learning": lambda: duties.learning(site),
        "senders": lambda: duties.senders(site),
    }
    for topic, check in checks.items():
        try:
            yield from ((topic, finding) for finding in check())
        except (HamwiseError, OSError) as error:
            yield topic, from_error(error)


def _site(chosen: Settings) -> Site:
    doors = {door: [text] for door in LISTENERS if (text := getattr(chosen, door))}
    if daemon := running.daemon(chosen.state):
        doors = daemon.doors
        maildir = tuple(daemon.maildir)
        chosen = replace(chosen, relay=daemon.relay, maildir=maildir, model=daemon.model)
        chosen = replace(chosen, move_spam=daemon.move_spam, dry_run=daemon.dry_run)
    addresses = {door: list(map(parse_address, texts)) for door, texts in doors.items()}
    return Site(chosen, addresses, daemon.pid if daemon else 0)
