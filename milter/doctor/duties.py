"""Which of a filter's four duties are being done: tagging, filing, learning and sender checks."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from classifier.errors import StoreError
from milter.doctor.findings import Finding, Site, ok, warn
from milter.filtering.history.reading import History

_MAIL_DOORS = ("smtp", "lmtp", "milter", "spamd")
_WATCH = "set maildir or [[imap]] in the settings, as the README shows"
_START = "start the daemon: systemctl start hamwise, or hamwise serve"
_RULE_FILES = (".procmailrc", ".mailfilter", ".fdm.conf", ".dovecot.sieve")


def tagging(site: Site) -> Iterator[Finding]:
    doors = [f"the {door} door" for door in _MAIL_DOORS if door in site.doors] + _watched(site)
    piped = []
    with suppress(StoreError):
        piped = [one for one in History(site.settings).search(days=7) if one.door == "filter"]
    if doors and site.pid:
        yield ok(f"mail is judged at {', '.join(doors)}")
    elif piped:
        yield ok("mail is judged by `hamwise filter`")
    else:
        yield warn("no mail is being judged", _START if doors else "follow a recipe in the README")


def filing(site: Site) -> Iterator[Finding]:
    settings = site.settings
    if _watched(site) and site.pid and settings.move_spam and not settings.dry_run:
        yield ok(f"spam is moved to Junk in {', '.join(_watched(site))}")
    elif rule := _filing_rule():
        yield ok(f"{rule} files what is flagged")
    else:
        remedy = _remedy(site) or "set move_spam, or install config/sieve/hamwise.sieve"
        yield warn("nothing that was found moves spam to Junk", remedy)


def learning(site: Site) -> Iterator[Finding]:
    if remedy := _remedy(site):
        yield warn("nothing is learned from where people file their mail", remedy)
    else:
        also = " and from mail that they leave" * site.settings.learn_settled
        yield ok(f"it learns from people's moves{also}")


def senders(site: Site) -> Iterator[Finding]:
    settings = site.settings
    if settings.dns:
        yield ok("senders are verified by DKIM, SPF and DMARC")
    elif settings.authserv_id or (settings.imap and all(one.authserv_id for one in settings.imap)):
        yield ok("the mail server's own sender checks are believed")
    else:
        yield warn("senders are not verified, so anyone may pose as one", 'set dns = "system"')


def _watched(site: Site) -> list[str]:
    return [*site.settings.maildir, *(str(account.server) for account in site.settings.imap)]


def _remedy(site: Site) -> str:
    """Empty if mailboxes are being watched in earnest."""
    if not _watched(site):
        return _WATCH
    return "turn dry_run off" if site.settings.dry_run else "" if site.pid else _START


def _filing_rule() -> str:
    """The name of a script, of this account or of Dovecot, that tests our flag."""
    paths = [Path("~", name) for name in _RULE_FILES]
    if doveconf := shutil.which("doveconf"):
        said = subprocess.run([doveconf, "-n"], capture_output=True, text=True, errors="replace")
        values = (line.partition("=") for line in said.stdout.splitlines() if "sieve" in line)
        paths += [
            Path(value.strip().removeprefix("file:")) for _, _, value in values if "/" in value
        ]
    for path in paths:
        with suppress(OSError, RuntimeError):
            if b"x-spam-flag" in path.expanduser().read_bytes().lower():
                return str(path)
    return ""
