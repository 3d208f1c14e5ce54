"""Errors as people live them: a scripted user reads, deletes and corrects watched mail.

    python -m benchmarks.watcher_lived CORPUS STREAM... [--model MODEL] [--users lazy diligent]

The watcher is the real one, in this process, under a clock that is put forward. A hundred
messages come each day, and the user looks at them four times. Each stream is lived twice: with
corrections only, and with the default settings.
"""

import os
import random
import re
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from benchmarks import harness
from tests.support.maildirs import Maildir, watching
from tests.support.programs import wait_until

DAY = 86400
_NUMBER = re.compile(rb"X-Number: (\d+)")


class Habits(NamedTuple):
    reports: float  # the share of missed spam
    rescues: float  # the share of junked good mail
    reads_spam: float = 0.2  # and leaves it, of what is not reported; the rest is deleted
    deletes: float = 0.4  # the share of good mail
    away: range = range(0)  # days
    blind: range = range(0)  # days on which Junk is not opened


USERS = {
    "lazy": Habits(reports=0.5, rescues=0.7),
    "diligent": Habits(reports=1, rescues=1),
    "never opens Junk": Habits(reports=0.5, rescues=0),
    "never reports": Habits(reports=0, rescues=0.7),
    "a month away": Habits(reports=0.5, rescues=0.7, away=range(5, 35)),
}


class Errors(NamedTuple):
    missed: int
    junked: int

    def __str__(self):
        return f"{self.missed} + {self.junked}"


def live(mail, habits, *, a_day=100, looks=4, **settings):
    """`mail` is a list of (label, bytes)."""
    now, ahead, errors = time.time, [0.0], Counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch("time.time", lambda: now() + ahead[0]),
    ):
        box = Maildir(Path(folder, "Maildir"), ".Junk", ".Trash")
        with watching(box, **{"state": f"{folder}/state", **settings}) as w:
            known, waiting, step = set(), [], a_day // looks
            for start in range(0, len(mail), step):
                for number, (_, raw) in enumerate(mail[start : start + step], start):
                    box.put(b"X-Number: %d\n" % number + raw, name=f"{number}.untagged")
                wait_until(lambda: not any("untagged" in n for n in os.listdir(box.path / "new")))
                for file in [*box.path.glob("new/*"), *box.path.glob(".Junk/new/*")]:
                    if file not in known:
                        known.add(file)
                        number = int(_NUMBER.search(file.read_bytes())[1])
                        label, junked = mail[number][0], file.parts[-3] == ".Junk"
                        errors[label, junked] += 1
                        waiting.append((number, label, junked, file))
                if (day := start // a_day) not in habits.away:
                    for number, label, junked, file in sorted(waiting):
                        if not (junked and day in habits.blind):
                            _handle(box, habits, random.Random(number), label, junked, file)
                    waiting = []
                w.settle()
                ahead[0] += DAY / looks
                w.rescan()
                w.teacher.keep_up()
    return Errors(errors["spam", False], errors["ham", True])


def _handle(box, habits, chance, label, junked, file):
    def put(folder, flags):
        file.rename(box.path / folder / "cur" / f"{file.name}:2,{flags}")

    first, second = chance.random(), chance.random()
    if junked:
        if label == "ham" and first < habits.rescues:
            put("", "S")
    elif label == "ham":
        put(".Trash" if second < habits.deletes else "", "S")
    elif first < habits.reports:
        put(".Junk", "")
    elif second < habits.reads_spam:
        put("", "S")
    else:
        put(".Trash", "")


def stream(index, count=None):
    lines = [line.split(" ", 1) for line in index.read_text().splitlines()][:count]
    # A corpus may keep an mbox From line, which no mail server is sent.
    return [
        (label, re.sub(rb"\AFrom .*\n", b"", (index.parent / path).read_bytes()))
        for label, path in lines
    ]


def main():
    parser = harness.parser(__doc__)
    parser.add_argument("streams", nargs="+", help="such as classic/spamassassin")
    parser.add_argument("--model", default="")
    parser.add_argument("--users", nargs="+", choices=USERS, default=["lazy", "diligent"])
    parser.add_argument("--messages", type=int, help="only the first so many")
    args = parser.parse_args()
    rows = []
    with mock.patch("milter.mailboxes.maildir.watcher._TICK", 0.01):
        for name in args.streams:
            mail = stream(args.corpus / name / "stream.index", args.messages)
            for user in args.users:
                corrected = live(mail, USERS[user], model=args.model, learn_settled=False)
                with tempfile.TemporaryDirectory() as state:
                    started = time.process_time()
                    settled = live(mail, USERS[user], model=args.model, state=state)
                    cpu = f"{1000 * (time.process_time() - started) / len(mail):.1f}"
                    sizes = (
                        _mib(state, files) for files in ("watcher.*", "lessons.*", "layers/**/*")
                    )
                    rows.append([name, len(mail), user, str(corrected), str(settled), cpu, *sizes])
    print("Errors are spam missed + good mail junked. Costs are those of the default settings.")
    costs = "CPU, ms a message", "Record, MiB", "Lessons", "Layers"
    print(
        harness.table(["Stream", "Messages", "User", "Corrections only", "Default", *costs], rows)
    )


def _mib(folder, pattern):
    return f"{sum(file.stat().st_size for file in Path(folder).glob(pattern)) / 2**20:.1f}"


if __name__ == "__main__":
    main()
