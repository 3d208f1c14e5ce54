"""The ham/spam model that filters mail: a weight for each hashed feature, already calibrated."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from classifier.features.extract import SLOTS, Features, extract, named
from classifier.features.groups import GROUPS, PORTABLE
from classifier.labels import HAM_SPAM, Evidence
from classifier.mail.message import Message, read
from classifier.models.model import Model
from classifier.models.model_file import Arrays, Description


class MailModel(Model):
    """A weight is kept as one byte that picks from 256 `levels`, so the table stays in cache."""

    kind = "mail"
    classes = HAM_SPAM

    def __init__(
        self,
        groups: tuple[str, ...],
        codes: np.ndarray,
        levels: np.ndarray,
        bias: float,
        trained_on: dict[str, int],
    ) -> None:
        self.groups = groups
        self.codes = codes
        self.levels = levels
        self.bias = bias
        self.trained_on = trained_on  # messages per class

    @classmethod
    def blank(cls) -> Self:
        # Just under even odds, so that mail is ham until something is known.
        return cls(PORTABLE, np.zeros(SLOTS, np.uint8), np.zeros(256), -0.1, {"ham": 0, "spam": 0})

    @classmethod
    def from_weights(
        cls,
        groups: tuple[str, ...],
        slots: np.ndarray,
        weights: np.ndarray,
        bias: float,
        trained_on: dict[str, int],
    ) -> Self:
        """The levels lie on a cubic, close together near zero where most weights are."""
        top = float(np.abs(weights).max(initial=1e-9))
        codes = np.full(SLOTS, 128, np.uint8)
        codes[slots] = np.rint(np.cbrt(weights / top) * 127) + 128
        return cls(groups, codes, ((np.arange(256) - 128) / 127) ** 3 * top, bias, trained_on)

    def weigh(self, features: Features) -> np.ndarray:
        """Log odds. Groups that the model was not trained with count for nothing."""
        shares = features.sums(self.levels.take(self.codes.take(features.slots)))
        if features.groups != self.groups:
            shares = shares.take([features.groups.index(group) for group in self.groups], axis=1)
        log_odds: np.ndarray = shares.sum(axis=1) + self.bias
        return log_odds

    def evidence(self, message: Message) -> list[Evidence]:
        """Terms that add up to the log odds."""
        return [Evidence("prior", "", self.bias)] + [
            Evidence(group, text, value * float(self.levels[self.codes[slot]]))
            for group, text, slot, value in named(message, self.groups)
        ]

    def log_odds(self, raws: Sequence[bytes]) -> np.ndarray:
        return self.weigh(extract([read(raw) for raw in raws], self.groups))

    def scores(self, raws: Sequence[bytes]) -> np.ndarray:
        scores: np.ndarray = -np.logaddexp(0, np.outer(self.log_odds(raws), [1, -1]))
        return scores

    def explain(self, raw: bytes) -> list[Evidence]:
        return self.evidence(read(raw))

    def contents(self) -> tuple[Description, Arrays]:
        description = {"groups": self.groups, "bias": self.bias, "trained_on": self.trained_on}
        return description, {"codes": self.codes, "levels": self.levels}

    @classmethod
    def restore(cls, description: Description, arrays: Arrays) -> Self:
        groups, codes, levels = tuple(description["groups"]), arrays["codes"], arrays["levels"]
        if not groups or not GROUPS.keys() >= set(groups):
            raise ValueError(f"the feature groups {groups}")
        layout = [(array.dtype.name, array.shape) for array in (codes, levels)]
        if layout != [("uint8", (SLOTS,)), ("float64", (256,))]:
            raise ValueError("another layout of weights")
        bias = float(description["bias"])
        if not (np.abs([bias, *levels]) < 1e6).all():  # NaN fails this too
            raise ValueError("weights out of range")
        trained_on = {label: int(description["trained_on"][label]) for label in HAM_SPAM}
        return cls(groups, codes, levels, bias, trained_on)
