"""The order in which a log is learned. It follows from the log's labels alone.

Lessons are learned as they came, so that new ones can be added to a saved learner. But after a
long run of one label, as when a whole folder is taught, anything would look like that label. So
up to the end of the last such run, ham and spam are taken in turns, each in its own order.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

# A run is long at _LONG lessons, or at one _PART of all with its label if that is more. So a log
# that only grows is mixed anew, and derived afresh, ever more seldom. While a label has few
# lessons each weighs heavily, and a shorter run is enough.
_LONG, _PART = 8, 16


class Mixed(NamedTuple):
    """How many lessons at the start of a log are taken in turns."""

    ham: int = 0
    spam: int = 0

    def places(self, labels: Sequence[str]) -> Iterator[int]:
        """Where each of those lessons is in the log, in the order of learning."""
        total = self.ham + self.spam
        ham, spam = (
            [place for place, one in enumerate(labels[:total]) if one == label]
            for label in ("ham", "spam")
        )
        fewer, more = sorted((ham, spam), key=len)
        taken = 0
        for at in range(len(fewer) + len(more)):
            if taken * (len(fewer) + len(more)) <= at * len(fewer) and taken < len(fewer):
                yield fewer[taken]
                taken += 1
            else:
                yield more[at - taken]


def mixed_part(labels: Sequence[str]) -> Mixed:
    mixed, counts = Mixed(), {"ham": 0, "spam": 0}
    for label, run in groupby(labels):
        end = counts[label] + len(list(run))
        while (reached := counts[label] + _long_run(counts[label])) <= end:
            counts[label] = reached
            mixed = Mixed(**counts) if all(counts.values()) else mixed
        counts[label] = end
    return mixed


def _long_run(earlier: int) -> int:
    return max(min(earlier // 2 + 1, _LONG), earlier // _PART)
