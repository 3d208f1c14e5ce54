"""What every model offers, and loading one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Self

import numpy as np

from classifier import files, model_file
from classifier.errors import DataError
from classifier.model_file import Arrays, Description
from classifier.verdict import Evidence

SHIPPED = Path(__file__).parents[1] / "model" / "hamwise.model"
HAM_SPAM = ("ham", "spam")

# Imported on demand: the pipe filter must not pay for the study kit.
_KINDS = {
    "mail": ("classifier.mail_model", "MailModel"),
    "text": ("classifier.study.text_model", "TextModel"),
}


class Model(ABC):
    kind: str  # its key in _KINDS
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


def load(name: str | Path = "") -> Model:
    """The model in a file; the shipped one for "", and a blank one for "none"."""
    if name == "none":
        from classifier.mail_model import MailModel

        return MailModel.blank()
    path = Path(name or SHIPPED)
    description, arrays = model_file.read(path)
    try:
        module, class_name = _KINDS[description["kind"]]
        model: Model = getattr(import_module(module), class_name).restore(description, arrays)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{path} needs what this release lacks ({error}); upgrade it") from error
    return model
