"""Disk, memory and CPU when every user's mail settles all the time.

A few users get a full set of inferred lessons, and then more, a few at a time, until the set has
rolled over. The others have one lesson each, so that what grows with their number is paid too.
"""

import random
import resource
import tempfile
import time
from itertools import count
from pathlib import Path

from benchmarks import harness
from classifier import loading
from classifier.lessons.changes import MAX_INFERRED
from classifier.lessons.lesson import Lesson
from classifier.lessons.opening import open_store
from classifier.mail.message import read
from classifier.scoring.scorer import Scorer

_A_DAY, _AT_ONCE = 72, 3  # lessons from 100 messages, inferred once an hour
_MAIL = (*harness.LESSONS, *harness.MODERN)


def main(argv: list[str] | None = None) -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--users", type=int, default=1000)
    parser.add_argument("--busy", type=int, default=1, help="users who are simulated in full")
    args = parser.parse_args(argv)
    mail = harness.sample(args.corpus, _MAIL, 4500)
    with tempfile.TemporaryDirectory() as state:
        store, scorer, names = open_store(state), Scorer(loading.load(""), state), count()
        pool = [(label, *scorer.hashed([read(path.read_bytes())])) for label, path in mail]

        def infer(user: str, some: list[tuple[str, bytes]]) -> None:
            store.teach(Lesson(user, next(names).to_bytes(32), *one, True) for one in some)
            scorer.refresh()

        store.teach(Lesson(f"idle{n}", bytes(32), *pool[0], True) for n in range(args.users))
        scorer.refresh()
        stored, derived, seconds, later = store.size(), _blocks(state), 0.0, MAX_INFERRED // 3
        for user in map(str, range(args.busy)):
            own = random.Random(user).sample(pool, MAX_INFERRED + later)
            infer(user, own[:MAX_INFERRED])
            started = time.process_time()
            for at in range(MAX_INFERRED, len(own), _AT_ONCE):
                infer(user, own[at : at + _AT_ONCE])
            seconds += time.process_time() - started
        stored, derived = store.size() - stored, _blocks(state) - derived
    each = seconds / args.busy / later
    rows = [
        ("Store, for each user", f"{stored / args.busy / 2**20:.1f} MiB"),
        ("Derived files, for each user", f"{derived / args.busy / 2**20:.1f} MiB"),
        (f"Storing and deriving {_AT_ONCE} lessons, CPU", f"{each * _AT_ONCE * 1000:.0f} ms"),
        (f"For {args.users:,} users, of one core", f"{each * _A_DAY * args.users / 86400:.1%}"),
        ("Peak memory", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB"),
    ]
    print(harness.table(("What", "Measured"), rows))
    return 0


def _blocks(state: str) -> int:
    """Bytes on disk, in the state folder's subfolders."""
    return 512 * sum(path.stat().st_blocks for path in Path(state).glob("*/**/*"))


if __name__ == "__main__":
    raise SystemExit(main())
