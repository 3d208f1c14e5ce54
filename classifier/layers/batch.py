"""Messages as every layer reads them, prepared once."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from classifier.features.extract import Features
from classifier.features.groups import FITTED
from classifier.labels import Proof
from classifier.layers import copies

TEXT = ("body", "subject")  # the groups that make a near copy; they come first
READ = len(FITTED)  # layers read so many groups. Any that follow are the model's alone


class Batch(NamedTuple):
    features: Features  # the very ones that the model reads
    sketches: np.ndarray
    proofs: Sequence[Proof]
    # From headers, which are seldom needed and so are not yet hashed; or a lesson's stored hash.
    senders: Sequence[str | int]

    @classmethod
    def of(cls, features: Features, senders: Sequence[str | int], proofs: Sequence[Proof]) -> Self:
        return cls(features, copies.sketches(features, len(TEXT), READ), proofs, senders)

    def only(self, row: int) -> "Batch":
        one = slice(row, row + 1)
        features = self.features.only(row)
        return Batch(features, self.sketches[one], self.proofs[one], self.senders[one])

    def origin(self, row: int) -> int:
        """A hash of the sender's domain."""
        from classifier.lessons.hashed import origin_of  # filter.py has no time to spare

        sender = self.senders[row]
        return origin_of(sender) if isinstance(sender, str) else sender
