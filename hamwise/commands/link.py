"""Print a link that signs one person in to the web page. It works once, within 15 minutes.

Without --user, the link is the admin's, who sees and changes everybody's mail and rules.
"""

import argparse

from classifier.errors import UsageError
from hamwise import options
from milter import running
from milter.web import address
from milter.web.sessions import Sessions


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--user", metavar="NAME", help="whose link: a name or an address")
    parser.add_argument(
        "--revoke",
        action="store_true",
        help="print nothing; end this person's sessions and unused links",
    )
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    if args.user is not None and not args.user.strip():
        # A script's empty variable must not hand somebody the admin's link.
        raise UsageError("--user is empty", "name a user, or leave it out for the admin's link")
    settings = options.settings_from(args)
    user, sessions = options.user_from(args, settings), Sessions(settings.state)
    if args.revoke:
        sessions.end_all(user)
        return 0
    # The daemon's note knows of a flag, a socket from systemd and a port that the system chose.
    daemon = running.daemon(settings.state)
    listening = daemon.doors.get("web", []) if daemon else []
    page = address.front_page(settings.web_url, listening or [settings.web] * bool(settings.web))
    print(f"{page}/enter?key={sessions.new_link(user)}")
    return 0
