"""Long tables, written as CSV or as text: a model's words, and each test document's result."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from classifier.corpus.document import Document
from classifier.mail import message
from classifier.study.evaluation.predictions import Predictions
from classifier.study.learners import bayes
from classifier.study.text_model import TextModel
from classifier.text import printable

Row = Sequence[str | float]

_OF_MAIL = 200  # characters of a message that stand for it


def words(model: TextModel) -> Iterator[Row]:
    """Number, word, then its count and smoothed probability in each class."""
    names, counts, smoothing = model.words(), model.counts(), model.setup.smoothing
    if model.setup.learner == "bernoulli":
        sizes = np.array([[model.trained_on[name]] for name in model.classes])
        shares = (counts + smoothing) / (sizes + 2 * smoothing)
    else:
        shares = np.exp(bayes.log_shares(counts.astype(float), smoothing))
    heads = [f"{figure} {name}" for name in model.classes for figure in ("count", "probability")]
    yield ["number", "word", *heads]
    for number, column in enumerate(sorted(range(len(names)), key=names.__getitem__), 1):
        pairs = zip(counts[:, column].tolist(), shares[:, column].tolist(), strict=True)
        yield [number, names[column], *(x for count, p in pairs for x in (count, _short(p)))]


def results(tested: Predictions, documents: Mapping[str, Document]) -> Iterator[Row]:
    """Number, text, guess, each class's log probability, true class, and right or wrong."""
    classes = tested.classes
    yield ["number", "text", "guess", *(f"score {one}" for one in classes), "true class", "result"]
    rows = zip(tested.sources, tested.guesses, tested.scores.tolist(), tested.truth, strict=True)
    for number, (source, guess, scores, truth) in enumerate(rows, 1):
        text, result = _text(documents[source]), "right" if guess == truth else "wrong"
        # A class that training lacked has no score.
        shown = (_short(score) if score > -np.inf else "n/a" for score in scores)
        yield [number, text, classes[guess], *shown, classes[truth], result]


def written(rows: Iterator[Row], form: str) -> Iterator[str]:
    """Line by line. Text has no header, and two spaces between its columns and nowhere else."""
    if form == "text":
        next(rows)
        return ("  ".join(_plain(str(cell)) or "-" for cell in row) + "\n" for row in rows)
    return _as_csv(rows)


def _as_csv(rows: Iterable[Row]) -> Iterator[str]:
    writer = csv.writer(line := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    for row in rows:
        writer.writerow([_inert(_plain(cell)) if isinstance(cell, str) else cell for cell in row])
        yield line.getvalue()
        line.seek(0)
        line.truncate()


def _text(document: Document) -> str:
    raw = document.original()
    mail = message.read(raw, attachments=False)
    if not mail.headers:
        return raw.decode(errors="replace")
    return " ".join(f"{mail.subject} {mail.text}".split())[:_OF_MAIL]


def _short(number: float) -> float:
    return float(f"{number:.12g}")


def _plain(text: str) -> str:
    return printable(" ".join(text.split()))


def _inert(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, even a quoted one."""
    return "'" * text.startswith(("=", "+", "-", "@")) + text
