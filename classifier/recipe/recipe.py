"""The recipe's form. model/recipe.toml says what each value is for."""

from pathlib import Path

import msgspec

from classifier import loading
from classifier.errors import DataError
from classifier.models.sign_rule import SignRule

SHIPPED = loading.SHIPPED.with_name("recipe.toml")


class Source(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    paths: list[str]
    ham_weight: float = 1
    spam_weight: float = 1
    most: int | None = None
    old: bool = False
    beside_recipe: bool = False


class Recipe(msgspec.Struct, forbid_unknown_fields=True):
    cost: float
    boundary: float
    slope: float
    subject_scale: float
    old_margin: float
    old_bayes_share: float
    old_least_count: int
    old_spam_margin: float
    least_count: int
    padded_weight: float
    set_aside: list[str]
    sign_decay: float
    sign_doubt: float
    sign_reach: float
    signs: dict[str, float]
    sources: list[Source]

    def sign_rule(self) -> SignRule:
        return SignRule(self.signs, self.sign_decay, self.sign_doubt, self.sign_reach)


def load(path: Path) -> Recipe:
    try:
        return msgspec.toml.decode(path.read_bytes(), type=Recipe)
    except (OSError, msgspec.DecodeError) as error:
        raise DataError(f"{path}: {error}") from error
