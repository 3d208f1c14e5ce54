"""Scoring the same files by every way into hamwise, with one real daemon."""

import json
import subprocess
import sys

from milter.mailboxes.maildir import writing
from tests.support import clients
from tests.support.daemon import daemon
from tests.support.programs import ROOT, hamwise, wait_until

USER = "user@example.org"


def probabilities(paths, folder):
    """For each door, USER's probability of spam for each file, to the six places of the header."""
    raws = [path.read_bytes() for path in paths]
    lines = hamwise("classify", "--json", "--user", USER, *paths).stdout.splitlines()
    found = {"classify": [float(f"{json.loads(line)['probability']:.6f}") for line in lines]}
    relay, watched = folder / "relay", folder / "watched"
    writing.create(relay)
    writing.create(watched)
    sockets = {door: folder / door for door in ("smtp", "lmtp", "milter", "spamd")}
    others = {"relay": relay, "maildir": [watched], "maildir_user": USER, "move_spam": False}
    with (
        daemon(settings=sockets | others),
        clients.Smtp(sockets["smtp"]) as smtp,
        clients.Smtp(sockets["lmtp"], lmtp=True) as lmtp,
        clients.Milter(sockets["milter"]) as milter,
    ):

        def relayed(client, raw):
            [reply] = client.send(clients.crlf(raw), [USER])
            assert reply.startswith(b"250"), reply
            return _collect(relay)

        def watcher(raw):
            return _collect(watched, original=writing.deliver(watched, raw))

        doors = {
            "smtp": lambda raw: relayed(smtp, raw),
            "lmtp": lambda raw: relayed(lmtp, raw),
            "milter": lambda raw: milter.send(raw, [USER]).added,
            "spamd": lambda raw: (
                clients.spamd(sockets["spamd"], "PROCESS", raw, {"User": USER}).body
            ),
            "watcher": watcher,
        }
        for door, tagged in doors.items():
            found[door] = [clients.probability(tagged(raw)) for raw in raws]
    piped = (hamwise("filter", "--user", USER, stdin=raw).stdout for raw in raws)
    return found | {"pipe": list(map(clients.probability, piped))}


def labels(paths):
    """What filter.py prints for each file. It knows no lessons."""
    command = [sys.executable, ROOT / "filter.py"]
    return [subprocess.check_output([*command, path], text=True).strip() for path in paths]


def _collect(folder, original=None):
    """Take the one tagged message out of the Maildir."""

    def ready():
        return not (original and original.exists()) and list(folder.glob("new/*"))

    [path] = wait_until(ready)
    tagged = path.read_bytes()
    path.unlink()
    return tagged
