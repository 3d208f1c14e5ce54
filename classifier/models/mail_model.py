"""The ham/spam model that filters mail: a weight for each hashed feature, already calibrated."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Self

import numpy as np

from classifier.features.extract import SLOTS, Features, extract, named, slot_of_name
from classifier.features.groups import GROUPS, PORTABLE, SIGNS, UNSHOWN, VIEWED, VIEWS
from classifier.labels import HAM_SPAM, Evidence
from classifier.mail.message import Message, read
from classifier.models.model import Model
from classifier.models.model_file import Arrays, Description
from classifier.models.sign_rule import SignRule


class MailModel(Model):
    """A weight is kept as one byte that picks from 256 `levels`, so the table stays in cache.

    Shown text adds up, and unshown text can only raise the score. Signs add up too, unless the
    model has a `sign_rule`.
    """

    kind = "mail"
    classes = HAM_SPAM

    def __init__(
        self,
        groups: tuple[str, ...],
        codes: np.ndarray,
        levels: np.ndarray,
        bias: float,
        trained_on: dict[str, int],
        sign_rule: SignRule | None = None,
    ) -> None:
        # Unshown text is read with the shown text's weights, so a model of any age can judge it.
        unshown = UNSHOWN if set(VIEWED) <= set(groups) else ()
        self.groups = tuple(dict.fromkeys([*groups, *unshown]))
        self.sign_rule = sign_rule
        self.codes = codes
        self.levels = levels
        self.bias = bias
        self.trained_on = trained_on  # messages per class

    @classmethod
    def blank(cls) -> Self:
        # Just under even odds, so that mail is ham until something is known.
        nothing = dict.fromkeys(HAM_SPAM, 0)
        return cls(PORTABLE, np.zeros(SLOTS, np.uint8), np.zeros(256), -0.01, nothing)

    @classmethod
    def from_weights(
        cls,
        groups: tuple[str, ...],
        slots: np.ndarray,
        weights: np.ndarray,
        bias: float,
        trained_on: dict[str, int],
        sign_rule: SignRule | None = None,
    ) -> Self:
        """The levels lie on a cubic, close together near zero where most weights are."""
        top = float(np.abs(weights).max(initial=1e-9))
        codes = np.full(SLOTS, 128, np.uint8)
        codes[slots] = np.rint(np.cbrt(weights / top) * 127) + 128
        levels = ((np.arange(256) - 128) / 127) ** 3 * top
        return cls(groups, codes, levels, bias, trained_on, sign_rule)

    def weights(self, slots: np.ndarray) -> np.ndarray:
        """As the table has them, which for shown words is each one's weight in the score."""
        weights: np.ndarray = self.levels.take(self.codes.take(slots))
        return weights

    def weigh(self, features: Features) -> np.ndarray:
        """Log odds. Groups that the model was not trained with count for nothing."""
        return np.array([self.bias + sum(row) for row in self._shares(features)])

    def shares(self, features: Features) -> np.ndarray:
        """What each of the features' groups adds to the bias: a row for each message."""
        return np.array(self._shares(features)).reshape(features.sizes.shape)

    def sign_terms(self, features: Features, shares: list[list[float]]) -> list[list[Evidence]]:
        """For each message and its row of `shares`, the signs that counted and what each added."""
        if self.sign_rule:
            column = features.groups.index("traits")
            words = (self.bias + sum(row) - row[column] for row in shares)
            return list(map(self.sign_rule.terms, features.cells("traits"), words))
        terms: list[list[Evidence]] = [[] for _ in features.sizes]
        for group in set(SIGNS).intersection(self.groups):
            for own, slots in zip(terms, features.cells(group), strict=True):
                weights = GROUPS[group].weight * self.weights(np.array(slots, int))
                pairs = zip(slots, weights.tolist(), strict=True)
                own += [Evidence(group, _sign_names().get(slot, ""), w) for slot, w in pairs]
        return terms

    def evidence(self, message: Message) -> list[Evidence]:
        """Terms that add up to the log odds."""
        features = extract([message], self.groups)
        rows = self._shares(features)
        shares = dict(zip(self.groups, rows[0], strict=True))
        view = next((view for view in VIEWS if shares.get(view[0])), ())
        words = [
            Evidence(group, text, value * float(self.levels[self.codes[slot]]))
            for group, text, slot, value in named(message, self.groups)
            if group in view or group not in (*SIGNS, *UNSHOWN)
        ]
        if view:
            shown = sum(shares[group] for group in VIEWED)
            words.append(Evidence(view[0], "(in place of the shown text)", -shown))
        return [Evidence("prior", "", self.bias), *self.sign_terms(features, rows)[0], *words]

    def _shares(self, features: Features) -> list[list[float]]:
        rows = self._of_table(features)
        if rule := self.sign_rule:
            column = features.groups.index("traits")
            for row, slots in zip(rows, features.cells("traits"), strict=True):
                row[column] = rule.added(slots, self.bias + sum(row))
        return rows

    def _of_table(self, features: Features) -> list[list[float]]:
        """The shares, without those of signs that a rule counts."""
        counted, unshown, viewed, views = _columns(
            features.groups, self.groups, bool(self.sign_rule)
        )
        sums = features.sums(self.weights(features.slots))
        rows: list[list[float]] = (sums * counted).tolist()
        for number in features.sizes.dot(unshown).nonzero()[0].tolist():
            filled = [view for view in views if features.sizes[number, view[0]]]
            _add_worst_view(rows[number], sums[number].tolist(), viewed, filled)
        return rows

    def log_odds(self, raws: Sequence[bytes]) -> np.ndarray:
        return self.weigh(extract([read(raw) for raw in raws], self.groups))

    def scores(self, raws: Sequence[bytes]) -> np.ndarray:
        scores: np.ndarray = -np.logaddexp(0, np.outer(self.log_odds(raws), [1, -1]))
        return scores

    def explain(self, raw: bytes) -> list[Evidence]:
        return self.evidence(read(raw))

    def contents(self) -> tuple[Description, Arrays]:
        description = {"groups": self.groups, "bias": self.bias, "trained_on": self.trained_on}
        if self.sign_rule:
            description["sign_rule"] = self.sign_rule.description()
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
        rule = SignRule.restore(description["sign_rule"]) if "sign_rule" in description else None
        if rule and "traits" not in groups:
            raise ValueError("a rule for signs that it does not read")
        return cls(groups, codes, levels, bias, trained_on, rule)


def _add_worst_view(
    row: list[float], sums: list[float], viewed: list[int], views: list[list[int]]
) -> None:
    """The unshown text that reads most like spam stands in for the shown text, if it is worse."""
    total, worst = max((sum(sums[column] for column in view), view[0]) for view in views)
    row[worst] = max(0.0, total - sum(row[column] for column in viewed))


@lru_cache(maxsize=16)
def _columns(
    groups: tuple[str, ...], own: tuple[str, ...], has_rule: bool
) -> tuple[np.ndarray, np.ndarray, list[int], list[list[int]]]:
    """For a model of its `own` groups: masks of those that simply add up and of those that open a
    view, then the columns of the shown text and of each view."""

    def columns(names: tuple[str, ...]) -> list[int]:
        return [groups.index(name) for name in names if name in groups and name in own]

    apart = {*UNSHOWN, "traits"} if has_rule else set(UNSHOWN)
    counted = np.array([[group in own and group not in apart for group in groups]], float)
    views, unshown = list(filter(None, map(columns, VIEWS))), np.zeros(len(groups), np.intp)
    unshown[[view[0] for view in views]] = 1
    return counted, unshown, columns(VIEWED), views


@cache
def _sign_names() -> dict[int, str]:
    from classifier.features.sentences import SENTENCES  # scoring never needs it

    return {slot_of_name(name.encode()): name for name in SENTENCES}
