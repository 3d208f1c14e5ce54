"""Check the settings, model, permissions, lessons, next hop, Maildirs and Postfix's wiring, and
say how to mend each finding. It changes nothing and sends no mail. The exit code is 78 if a check
fails. Run it as root or as the daemon's account.
"""

import argparse
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import replace

from classifier.errors import HamwiseError
from classifier.text import printable
from hamwise import options
from milter import settings
from milter.doctor import local, maildirs, postfix
from milter.doctor.findings import Finding, Site, from_error
from milter.doctor.next_hop import NextHop
from milter.service import running
from milter.settings.addresses import parse_address
from milter.settings.schema import LISTENERS


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_settings(parser)
    parser.add_argument("--postfix", metavar="FOLDER", help="where main.cf is, if not as usual")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    failed = False
    for topic, finding in _findings(args):
        failed |= finding.level == "fail"
        if args.json:
            print(json.dumps({"topic": topic, **finding._asdict()}))
            continue
        print(f"{finding.level:5}{topic:10}{printable(finding.text)}", flush=True)
        if finding.remedy:
            print(f"{'':15}To mend: {printable(finding.remedy)}")
    return os.EX_CONFIG if failed else os.EX_OK


def _findings(args: argparse.Namespace) -> Iterator[tuple[str, Finding]]:
    try:
        site = _site(options.settings_from(args))
    except HamwiseError as error:
        yield "settings", from_error(error)
        return
    hop = NextHop()
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "settings": lambda: local.settings_file(site, settings.find(args.config)),
        "model": lambda: local.models(site),
        "state": lambda: local.state(site),
        "lessons": lambda: local.lessons(site),
        "daemon": lambda: local.daemon(site),
        "next hop": lambda: hop.check(site),
        "maildir": lambda: maildirs.check(site),
        "postfix": lambda: postfix.check(site, args.postfix, hop.lacks_smtputf8),
    }
    for topic, check in checks.items():
        try:
            yield from ((topic, finding) for finding in check())
        except (HamwiseError, OSError) as error:
            yield topic, from_error(error)


def _site(chosen: settings.Settings) -> Site:
    doors = {door: [text] for door in LISTENERS if (text := getattr(chosen, door))}
    if daemon := running.daemon(chosen.state):
        doors = daemon.doors
        maildir = tuple(daemon.maildir)
        chosen = replace(chosen, relay=daemon.relay, maildir=maildir, model=daemon.model)
    addresses = {door: list(map(parse_address, texts)) for door, texts in doors.items()}
    return Site(chosen, addresses, daemon.pid if daemon else 0)
