"""Fitting a model that must work on mail from sources that it has never seen.

It differs from `mail_training`, which learns one site's mail as closely as it can:

- Text gets plain margin weights. Naive Bayes ratios would favour whatever marks one corpus.
- Signs get the recipe's weights, under its rule. Fitted ones learn which corpus kept its headers.
- Mail of twenty years ago must clear a wider margin, chiefly by features that no modern mail has.
"""

import random
from collections.abc import Sequence

import numpy as np

from classifier.features.extract import SLOTS, extract
from classifier.features.groups import PORTABLE
from classifier.mail.message import MAX_TEXT
from classifier.models.mail_model import MailModel
from classifier.recipe.examples import Example
from classifier.recipe.recipe import Recipe
from classifier.training import weighted
from classifier.training.mail_training import matrix_of

_WORDS = "body", "subject", "opening"
_PADDING_WORDS = 200


class Builder:
    """Finds the features once, for any number of models."""

    def __init__(self, recipe: Recipe, examples: Sequence[Example]) -> None:
        self.recipe = recipe
        self.originals = len(examples)
        padded = _padded(examples, recipe.padded_weight)
        self.examples = [*examples, *(example for _, _, example in padded)]
        # The two examples that each row was made of.
        self._parents = np.array(
            [*((n, n) for n in range(len(examples))), *(p[:2] for p in padded)]
        )
        self._rows = matrix_of(extract([example.message for example in self.examples], _WORDS))
        self._is_spam = np.array([example.is_spam for example in self.examples])
        self._old = np.array([example.source.old for example in self.examples])
        self._weights = np.array([example.weight for example in self.examples])

    def build(self, chosen: np.ndarray) -> MailModel:
        """A model of the chosen examples."""
        recipe, is_spam, used = self.recipe, self._is_spam, chosen[self._parents].all(axis=1)
        wide = recipe.old_margin + np.where(is_spam, 1, -1) * recipe.boundary
        costs, margins = recipe.cost * self._weights * used, np.where(self._old, wide, 1)
        scale, old_ratios = self._freedom(used)
        text, bias = weighted.fit_scaled(self._rows, is_spam, scale, costs, margins)
        weights = text + recipe.old_bayes_share * old_ratios
        slots = weights.nonzero()[0]
        spam = int(is_spam[: self.originals][chosen].sum())
        return MailModel.from_weights(
            PORTABLE,
            slots,
            recipe.slope * weights[slots],
            recipe.slope * (bias - recipe.boundary),
            {"ham": int(chosen.sum()) - spam, "spam": spam},
            recipe.sign_rule(),
        )

    def _freedom(self, used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How freely each weight may grow, and Bayes's ratios for what only old mail has."""
        used = used & (np.arange(len(used)) < self.originals)
        ham, spam = (
            self._rows.column_sizes_in(used & self._old & (self._is_spam == c)) for c in (0, 1)
        )
        modern = self._rows.column_sizes_in(used & ~self._old)
        known = ham + spam >= self.recipe.least_count
        ratios = np.zeros(SLOTS, np.float32)
        ratios[known] = weighted.ratios(ham[known], spam[known], 0.05)
        ratios[modern > 0] = 0
        scale = np.maximum(1, np.abs(ratios) / 2)
        return scale * (ham + spam + modern >= self.recipe.least_count), ratios


def _padded(examples: Sequence[Example], weight: float) -> list[tuple[int, int, Example]]:
    """Copies of the modern spam with good text appended, after the numbers of both parents."""
    good = [
        (number, " ".join(words[:_PADDING_WORDS]))
        for number, example in enumerate(examples)
        if not example.is_spam and len(words := example.message.text.split()) >= _PADDING_WORDS
    ]
    choose = random.Random(0).choice
    copies = []
    for number, example in enumerate(examples):
        if good and example.is_spam and not example.source.old:
            donor, padding = choose(good)
            message = example.message._replace(text=f"{example.message.text} {padding}"[:MAX_TEXT])
            copy = example._replace(message=message, weight=example.weight * weight)
            copies.append((number, donor, copy))
    return copies
