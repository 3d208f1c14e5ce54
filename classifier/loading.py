"""Loading a model of any kind. A file that cannot be used raises HamwiseError."""

from pathlib import Path

from classifier.errors import DataError
from classifier.models import model_file
from classifier.models.mail_model import MailModel
from classifier.models.model import Model

SHIPPED = Path(__file__).parents[1] / "model" / "hamwise.model"


def load(name: str | Path = "", copy: Path | None = None) -> Model:
    """The model in a file, or in a `copy` of it; the shipped one for "", a blank one for "none"."""
    if name == "none":
        return MailModel.blank()
    path = Path(name or SHIPPED)
    description, arrays = model_file.read(path, copy)
    try:
        if description["kind"] == MailModel.kind:
            return MailModel.restore(description, arrays)
        from classifier.study.text_model import TextModel  # the pipe filter must not pay for it

        if description["kind"] != TextModel.kind:
            raise KeyError(description["kind"])
        return TextModel.restore(description, arrays)
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise DataError(f"{path} needs what this release lacks ({error})", "upgrade it") from error
