"""Check the settings, model, permissions, lessons, next hop, Maildirs and Postfix's wiring, and
say how to mend each finding. It changes nothing and sends no mail. The exit code is 78 if a check
fails. Run it as root or as the daemon's account.
"""

import argparse
import json
import os
from collections.abc import Iterator

from classifier.errors import HamwiseError
from classifier.text import printable
from hamwise import options
from milter import settings
from milter.doctor.checks import findings
from milter.doctor.findings import Finding, from_error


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
        chosen = options.settings_from(args)
    except HamwiseError as error:
        yield "settings", from_error(error)
        return
    yield from findings(chosen, settings.find(args.config), args.postfix)
