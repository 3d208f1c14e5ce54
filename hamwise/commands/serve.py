"""Run the daemon in the foreground, with every door that the flags or the settings name.

ADDR is PORT (on loopback), HOST:PORT or a socket's path. SIGHUP reloads the settings and the
model. SIGTERM finishes the mail in flight and stops.
"""

import argparse
import signal

from hamwise import options


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--smtp", metavar="ADDR", help="take mail over SMTP, tag it and relay it")
    add("--lmtp", metavar="ADDR", help="take mail over LMTP, tag it and relay it")
    add(
        "--relay",
        metavar="TARGET",
        help="the next hop: smtp://HOST:PORT, lmtp://HOST:PORT, lmtp:///SOCKET or a Maildir",
    )
    add("--milter", metavar="ADDR", help="serve Postfix or Sendmail as a milter")
    add("--spamd", metavar="ADDR", help="serve spamc, Exim and other SpamAssassin clients")
    add("--metrics", metavar="ADDR", help="serve /metrics and /health over HTTP")
    add("--web", metavar="ADDR", help="serve the web page; `hamwise link` gives a way in")
    add("--workers", metavar="N", type=options.positive, help="processes for the doors (default 1)")
    add(
        "--maildir",
        metavar="PATH",
        action="append",
        help="tag new mail in this Maildir and learn from where it is filed; may be repeated",
    )
    add("--user", metavar="NAME", dest="maildir_user", help="whose lessons the Maildir teaches")
    add(
        "--no-move-spam",
        dest="move_spam",
        action="store_const",
        const=False,
        help="tag spam in the Maildir, but do not move it to Junk",
    )
    add(
        "--dry-run",
        action="store_const",
        const=True,
        help="log what the Maildir watcher would do, and change nothing",
    )
    options.add_model(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    # Blocked before numpy can start a thread, and so that an early SIGHUP waits its turn.
    signals = {signal.SIGHUP, signal.SIGCHLD, signal.SIGTERM, signal.SIGINT}
    signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    from milter.service.supervisor import serve

    return serve(lambda: options.settings_from(args))
