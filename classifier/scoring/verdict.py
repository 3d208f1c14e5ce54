"""What a score means for a message."""

import math
from typing import Literal, NamedTuple

from classifier.labels import Label

# Chosen on sources that the shipped model had not seen: docs/accuracy.md.
DEFAULT_THRESHOLD = 0.9


class Verdict(NamedTuple):
    label: Label  # the likelier class
    verdict: Literal["ham", "unsure", "spam"]  # only "spam" is flagged and filed
    probability: float  # of spam
    log_odds: float  # natural log, spam over ham


def line_of(threshold: float) -> float:
    """The threshold in log odds. From 37 on, a probability is rounded to 1."""
    return (
        math.log(threshold / (1 - threshold)) if 0 < threshold < 1 else 37.0 * (2 * threshold - 1)
    )


def judge(log_odds: float, threshold: float = DEFAULT_THRESHOLD) -> Verdict:
    # exp overflows past 709, which uncalibrated naive Bayes reaches.
    probability = 1 / (1 + math.exp(min(-log_odds, 700)))
    if log_odds < 0:
        return Verdict("ham", "ham", probability, log_odds)
    return Verdict("spam", "spam" if probability >= threshold else "unsure", probability, log_odds)
