"""What every model offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from classifier import files
from classifier.labels import Evidence
from classifier.models import model_file
from classifier.models.model_file import Arrays, Description


class Model(ABC):
    kind: str  # as a model file names it
    classes: tuple[str, ...]  # sorted

    @abstractmethod
    def scores(self, raws: Sequence[bytes]) -> np.ndarray:
        """Natural-log probabilities: a row per document, a column per class."""

    @abstractmethod
    def explain(self, raw: bytes) -> list[Evidence]:
        """The terms of the document's score."""

    @abstractmethod
    def contents(self) -> tuple[Description, Arrays]:
        """What `restore` needs."""

    @classmethod
    @abstractmethod
    def restore(cls, description: Description, arrays: Arrays) -> Self:
        """Raises KeyError, TypeError or ValueError if the contents make no sense."""

    def log_odds(self, raws: Sequence[bytes]) -> np.ndarray:
        """Spam over ham, for a model of those two classes."""
        scores = self.scores(raws)
        log_odds: np.ndarray = scores[:, 1] - scores[:, 0]
        return log_odds

    def save(self, path: Path, mode: int = 0o644, **extra: np.ndarray) -> None:
        """`extra` arrays are kept in the file, and play no part in scoring."""
        description, arrays = self.contents()
        files.save(
            path, model_file.encode({**description, "kind": self.kind}, arrays | extra), mode
        )
