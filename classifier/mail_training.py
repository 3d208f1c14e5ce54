"""Fitting and calibrating a MailModel."""

import numpy as np
from scipy import sparse

from classifier.errors import DataError
from classifier.features.extract import SLOTS, Features
from classifier.learners import calibration, weighted
from classifier.mail_model import MailModel

_FOLDS = 3


def fit(features: Features, is_spam: np.ndarray) -> MailModel:
    if is_spam.all() or not is_spam.any():
        raise DataError("training needs both ham and spam; add a source of the missing class")
    used = np.flatnonzero(np.bincount(features.slots, minlength=SLOTS) > 1)
    rows = sparse.csr_array(
        (features.values(), features.slots, features.offsets()), (len(is_spam), SLOTS)
    )[:, used]
    held_out = np.zeros(len(is_spam))
    fold = np.arange(len(is_spam)) % _FOLDS
    for number in range(_FOLDS):
        weights, bias = weighted.fit(rows[fold != number], is_spam[fold != number])
        held_out[fold == number] = rows[fold == number] @ weights + bias
    slope, intercept = calibration.platt(held_out, is_spam)
    weights, bias = weighted.fit(rows, is_spam)
    codes = np.full(SLOTS, 128, np.uint8)
    codes[used], levels = _quantise(slope * weights)
    trained_on = {"ham": int((~is_spam).sum()), "spam": int(is_spam.sum())}
    return MailModel(features.groups, codes, levels, slope * bias + intercept, trained_on)


def _quantise(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Levels lie on a cubic, close together near zero where most weights are."""
    top = float(np.abs(weights).max(initial=1e-9))
    levels = ((np.arange(256) - 128) / 127) ** 3 * top
    return (np.rint(np.cbrt(weights / top) * 127) + 128).astype(np.uint8), levels
