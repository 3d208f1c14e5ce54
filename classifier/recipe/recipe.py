"""The recipe's form. model/recipe.toml says what each value is for."""

from pathlib import Path

import msgspec

from classifier import loading
from classifier.errors import DataError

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
    text_weight: float
    boundary: float
    slope: float
    old_margin: float
    old_bayes_share: float
    least_count: int
    padded_weight: float
    set_aside: list[str]
    signs: dict[str, float]
    sources: list[Source]


def load(path: Path) -> Recipe:
    try:
        return msgspec.toml.decode(path.read_bytes(), type=Recipe)
    except (OSError, msgspec.DecodeError) as error:
        raise DataError(f"{path}: {error}") from error
