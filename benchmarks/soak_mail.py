"""The soak's numbered messages, and the ledger of what became of each."""

import random
import re
import threading
from collections import Counter

from tests.support.doors import FORGERIES, GTUBE, untagged

UNKNOWN = "unknown@example.org"  # the one recipient whom the next hops refuse for good
BLOCKED = "blocked.example"  # by a rule of the site
_WORDS = b"minutes invoice garden offer parcel meeting caf\xc3\xa9 \xff free report .".split()
_NUMBER = re.compile(rb"Message-ID: <(\d+)@")
_TAGGED = re.compile(
    rb"(X-Spam-Flag: YES\n)?X-Spam-Level: \**\nX-Spam-Status: .*\nX-Hamwise: \w+; probability="
)


def message(number: int, forged: bool = True) -> bytes:
    """With LF line ends. It has lone dots and 8-bit bytes, and may be spam, large or forged."""
    chance = random.Random(number)
    lines = [b" ".join(chance.choices(_WORDS, k=chance.randrange(12))) for _ in range(20)]
    lines += [GTUBE] * (number % 5 == 0) + [b"x" * 3000] * (number % 11 == 0)
    lines += [b"." + b"A" * 75] * (20_000 if number % 499 == 0 else 0)
    forgeries = FORGERIES if forged and number % 7 == 0 else b""
    lines += [b"http://www.shop%d.example/" % number] * (number % 23 == 0)  # a new name to look up
    domain = BLOCKED.encode() if number % 17 == 0 else b"example.net"
    head = b"From: office@%s\n%sSubject: Note %d\nMessage-ID: <%d@example.net>\n\n"
    return head % (domain, forgeries, number, number) + b"\n".join(lines) + b"\n"


def _is_spam(number: int) -> bool:
    return number % 5 == 0 or number % 17 == 0


class Ledger:
    """Counts by (number, recipient). Any thread may write to it."""

    def __init__(self) -> None:
        self.acknowledged: Counter[tuple[int, str]] = Counter()
        self.arrived: Counter[tuple[int, str]] = Counter()
        # Attempts whose last reply was lost or late. SMTP must send those again (RFC 1047).
        self.in_doubt: Counter[tuple[int, str]] = Counter()
        self.events: Counter[str] = Counter()
        self.problems: list[str] = []
        self._lock = threading.Lock()

    def count(self, counter: Counter, key: object) -> None:
        with self._lock:
            counter[key] += 1

    def note(self, event: str) -> None:
        self.count(self.events, event)

    def arrive(self, copy: bytes, recipient: str) -> None:
        """`copy` has LF line ends."""
        if not (found := _NUMBER.search(copy)):
            self.problems.append(f"damaged: a copy has no number: {copy[:200]!r}")
            return
        number = int(found[1])
        self.count(self.arrived, (number, recipient))
        if untagged(copy) != message(number, forged=False) or copy.count(b"X-Spam-Flag") > 1:
            self.problems.append(f"damaged: {number}")
        elif not (tags := _TAGGED.match(copy)) or (_is_spam(number) and not tags[1]):
            self.problems.append(f"untagged: {number}: {copy[:100]!r}")

    def lie(self, copy: bytes, recipient: str, in_junk: bool) -> None:
        """As `arrive`, for hosted mail, which is filed and never changed."""
        self.count(self.arrived, (number := int(_NUMBER.search(copy)[1]), recipient))
        if copy != message(number):
            self.problems.append(f"damaged: {number}")
        elif _is_spam(number) and not in_junk:
            self.problems.append(f"untagged: {number} was not filed")

    def close(self) -> None:
        """Compare what was promised with what arrived."""
        self.problems += [f"lost: {key}" for key in self.acknowledged if not self.arrived[key]]
        for key, copies in self.arrived.items():
            if copies > 1 + self.in_doubt[key]:
                self.problems.append(f"duplicated: {key} arrived {copies} times")
            elif copies > 1:
                self.note("arrived again after a lost reply")
