"""How well lessons are learned, on every stream.index that holds both ham and spam.

Replay scores each message and then learns it, beside bogofilter doing the same. A base model
that was trained on a stream says nothing about it, so name models that were not.
"""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import numpy as np

from benchmarks import harness
from classifier import loading
from classifier.corpus.document import Document
from classifier.corpus.sources import Sources
from classifier.labels import HAM_SPAM
from classifier.models.model import Model
from classifier.scoring.replay import replay
from classifier.scoring.scorer import Scorer
from classifier.scoring.verdict import DEFAULT_THRESHOLD
from classifier.study.evaluation import metrics
from classifier.study.evaluation.predictions import Predictions, ham_spam_scores

_REPORTS = 500
_FLAGGED = np.log(DEFAULT_THRESHOLD / (1 - DEFAULT_THRESHOLD))
_BOGOFILTER_FLAGGED = 0.99  # its default

Row = dict[str, float]


class Stream:
    def __init__(self, index: Path, models: Path | None, limit: int | None) -> None:
        self.name = index.parent.name
        self.mail = list(Sources().documents([str(index)]))[:limit]
        self.is_spam = np.array([document.label == "spam" for document in self.mail])
        self.base = loading.load(models / f"{self.name}.model" if models else "")

    @cached_property
    def unlearned(self) -> np.ndarray:
        return self.tested(self.base, [], range(len(self.mail)))

    def replayed(self, base: Model) -> np.ndarray:
        return np.array([log_odds for _, log_odds in replay(Scorer(base), self.mail)])

    def tested(self, base: Model, taught: Sequence[int], test: Sequence[int]) -> np.ndarray:
        lessons = [self.mail[at] for at in taught]
        mail = lessons + [self.mail[at]._replace(label=None) for at in test]
        return np.array([log_odds for _, log_odds in replay(Scorer(base), mail)][len(lessons) :])


def main(argv: list[str] | None = None) -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--models", type=Path, help="holds STREAM.model (default: the shipped one)")
    parser.add_argument("--cache", type=Path, help="a folder that keeps bogofilter's scores")
    parser.add_argument("--messages", type=int, help="at most, of each stream")
    parser.add_argument("--streams", nargs="+", help="their names (default: all)")
    parser.add_argument("--alone", action="store_true", help="without bogofilter")
    parser.add_argument("--brief", action="store_true", help="only the first table")
    args = parser.parse_args(argv)
    tables: dict[str, dict[str, Row]] = {}
    for index in sorted(args.corpus.glob("*/*/stream.index")):
        is_chosen = not args.streams or index.parent.name in args.streams
        if not (is_chosen and {"ham", "spam"} <= set(index.read_text().split())):
            continue
        stream = Stream(index, args.models, args.messages)
        rows = {"Errors in replay": _replay(stream)}
        if not args.alone:
            rows["Errors in replay"] |= _of_peer(stream, args.cache)
        if not args.brief:
            rows["Errors on the rest, after learning the first 30%"] = _first_part(stream)
            rows["Errors on one class, after 500 lessons of the other"] = _one_sided(stream)
        for title, row in rows.items():
            tables.setdefault(title, {})[stream.name] = row
    for title, table in tables.items():
        print(f"### {title}\n\n{_markdown(table)}")
    return 0


def _markdown(table: dict[str, Row]) -> str:
    """With a last row of sums, or of means where the figures are percentages."""
    rows = list(table.values())
    pooled = {
        name: sum(row[name] for row in rows) / (len(rows) if name.endswith("%") else 1)
        for name in rows[0]
    }
    lines = [
        (name, *(f"{round(figure, 2):,g}" for figure in row.values()))
        for name, row in (table | {"All": pooled}).items()
    ]
    return harness.table(["Stream", *pooled], lines)


def _errors(scores: np.ndarray, is_spam: np.ndarray, threshold: float = 0) -> int:
    return int(((scores >= threshold) != is_spam).sum())


def _replay(stream: Stream) -> Row:
    is_spam, ours = stream.is_spam, stream.replayed(stream.base)
    tested = Predictions(HAM_SPAM, [], is_spam.astype(int), ham_spam_scores(ours))
    stated, happened, sizes = metrics.reliability(tested)
    return {
        "Messages": len(ours),
        "Likelier class": _errors(ours, is_spam),
        "From no model": _errors(stream.replayed(loading.load("none")), is_spam),
        "Verdict": _errors(ours, is_spam, _FLAGGED),
        "Of them ham": int((ours[~is_spam] >= _FLAGGED).sum()),
        "Calibration error, %": 100 * float(np.average(abs(stated - happened), weights=sizes)),
    }


def _of_peer(stream: Stream, cache: Path | None) -> Row:
    theirs = _bogofilter(stream.mail, cache)
    return {
        "bogofilter, 0.5": int(((theirs > 0.5) != stream.is_spam).sum()),
        "bogofilter, verdict": _errors(theirs, stream.is_spam, _BOGOFILTER_FLAGGED),
    }


def _first_part(stream: Stream) -> Row:
    cut = len(stream.mail) * 3 // 10
    rest, is_spam = range(cut, len(stream.mail)), stream.is_spam[cut:]
    by_folder = stream.is_spam[:cut].argsort(kind="stable").tolist()
    return {
        "Base alone": _errors(stream.unlearned[cut:], is_spam),
        "In order": _errors(stream.tested(stream.base, range(cut), rest), is_spam),
        "From no model": _errors(stream.tested(loading.load("none"), range(cut), rest), is_spam),
        "All ham, then all spam": _errors(stream.tested(stream.base, by_folder, rest), is_spam),
    }


def _one_sided(stream: Stream) -> Row:
    row: Row = {}
    for name, label in ("Ham", False), ("Spam", True):
        taught = np.flatnonzero(stream.is_spam != label)[:_REPORTS].tolist()
        test = np.flatnonzero(stream.is_spam == label)
        is_spam = stream.is_spam[test]
        row[name] = len(test)
        row[f"{name} wrong before"] = _errors(stream.unlearned[test], is_spam)
        after = stream.tested(stream.base, taught, test.tolist())
        row[f"{name} wrong after"] = _errors(after, is_spam)
    return row


def _bogofilter(mail: list[Document], cache: Path | None) -> np.ndarray:
    """Its score for each message before it was learned. That takes two processes a message."""
    name = sha256(json.dumps(mail).encode()).hexdigest()[:16] + ".json"
    if cache and (cache / name).exists():
        return np.array(json.loads((cache / name).read_text()))
    scores: list[float] = []
    with tempfile.TemporaryDirectory() as home:
        for source, label, _ in mail:
            command = ["bogofilter", "-C", "-d", home, "--db-transaction=no", "-I", source]
            # It cannot score before its first lesson; 0.52 is what it gives to unknown words.
            printed = subprocess.run([*command, "-TT"], capture_output=True).stdout
            scores.append(float(printed) if scores else 0.52)
            harness.run([*command, "-s" if label == "spam" else "-n"])
    if cache:
        cache.mkdir(parents=True, exist_ok=True)
        (cache / name).write_text(json.dumps(scores))
    return np.array(scores)


if __name__ == "__main__":
    raise SystemExit(main())
