"""Fitting a model that must work on mail from sources that it has never seen.

It differs from `mail_training`, which learns one site's mail as closely as it can:

- Text gets plain margin weights. Naive Bayes ratios would favour whatever marks one corpus.
- Signs get the recipe's weights, under its rule. Fitted ones learn which corpus kept its headers.
- Mail of twenty years ago is fitted chiefly by features that no modern mail has.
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
_USUAL_RARITY = 5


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
        features = extract([example.message for example in self.examples], _WORDS)
        self._rows = matrix_of(features)
        cells = np.tile(np.array(_WORDS) == "subject", len(self.examples))
        subjects = np.bincount(features.slots[cells.repeat(features.sizes.ravel())], None, SLOTS)
        self._in_subject = 2 * subjects > self._rows.column_sizes()
        self._is_spam = np.array([example.is_spam for example in self.examples])
        self._old = np.array([example.source.old for example in self.examples])
        self._weights = np.array([example.weight for example in self.examples])

    def build(self, chosen: np.ndarray) -> MailModel:
        """A model of the chosen examples."""
        recipe, used = self.recipe, chosen[self._parents].all(axis=1)
        originals = used & (np.arange(len(used)) < self.originals)
        counts = self._rows.column_sizes_in(originals)
        # Common features, such as "your" and "the", say more of a corpus than of spam.
        scale = np.log(np.float32(originals.sum() + 1) / (counts + 1)) / _USUAL_RARITY
        scale[self._in_subject] *= recipe.subject_scale
        scale[counts < recipe.least_count] = 0
        costs = recipe.cost * self._weights * used
        margins = np.where(self._old & self._is_spam, recipe.old_spam_margin, 1)
        weights, bias = weighted.fit_scaled(self._rows, self._is_spam, scale, costs, margins)
        weights, bias = recipe.slope * weights, recipe.slope * (bias - recipe.boundary)
        if (old := used & self._old).any():
            weights += self._for_old_mail(old, counts, weights, bias)
        slots, spam = weights.nonzero()[0], int(self._is_spam[originals].sum())
        trained_on = {"ham": int(chosen.sum()) - spam, "spam": spam}
        return MailModel.from_weights(
            PORTABLE, slots, weights[slots], bias, trained_on, recipe.sign_rule()
        )

    def _for_old_mail(
        self, old: np.ndarray, counts: np.ndarray, weights: np.ndarray, bias: float
    ) -> np.ndarray:
        """More weights, for features that no modern mail has, which put old mail right."""
        recipe, rule, is_spam = self.recipe, self.recipe.sign_rule(), self._is_spam
        ham, spam = (self._rows.column_sizes_in(old & (is_spam == c)) for c in (False, True))
        own = (ham + spam == counts) & (counts >= recipe.old_least_count)
        ratios = np.zeros(SLOTS, np.float32)
        ratios[own] = weighted.ratios(ham[own], spam[own], 0.05)
        bayes = np.float32(recipe.old_bayes_share) * ratios
        traits = extract([self.examples[n].message for n in old.nonzero()[0]], ("traits",))
        scores = np.zeros(len(old))
        scores[old] = self._rows.dots(weights + bayes, old) + bias
        scores[old] += [
            rule.added(*own) for own in zip(traits.cells("traits"), scores[old], strict=True)
        ]
        margins = recipe.old_margin - np.where(is_spam, scores, -scores)
        more, _ = weighted.fit_scaled(
            self._rows, is_spam, np.abs(ratios), recipe.cost * old, margins, has_bias=False
        )
        total: np.ndarray = bayes + more
        return total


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
