"""Errors on the streams with full headers, before and after the stage of known senders.

Nothing in them is verified, so this is the case in which a forger is strongest. The model is
blank, because the shipped one has seen these streams.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

from benchmarks import harness
from classifier import loading
from classifier.corpus.document import Document
from classifier.corpus.sources import Sources
from classifier.scoring.known import ByStanding
from classifier.scoring.replay import replay
from classifier.scoring.scorer import Scorer
from classifier.scoring.scores import Scores
from classifier.scoring.verdict import judge

STREAMS = "classic/spamassassin", "modern/lists-nvdimm", "modern/lists-sourceforge"


class Watched(Scorer):
    before = 0.0  # of the latest message

    def through(self, *arguments: Any) -> Scores:
        scores = super().through(*arguments)
        (self.before,) = next(s.before for s in scores.steps if isinstance(s.stage, ByStanding))
        return scores


def is_wrong(document: Document, log_odds: float) -> bool:
    return (judge(log_odds).verdict == "spam") != (document.label == "spam")


USERS: dict[str, Callable[[Document, float], bool]] = {
    "every message": lambda document, log_odds: True,
    "mistakes": is_wrong,
}


def main(argv: list[str] | None = None) -> None:
    args, rows = harness.parser(__doc__).parse_args(argv), []
    for stream in STREAMS:
        documents = list(Sources().documents([str(args.corpus / stream / "stream.index")]))
        for taught, teaches in USERS.items():
            scorer, errors = Watched(loading.load("none")), Counter[tuple[bool, str | None]]()
            for document, log_odds in replay(scorer, documents, teaches=teaches):
                errors[False, document.label] += is_wrong(document, scorer.before)
                errors[True, document.label] += is_wrong(document, log_odds)
            cells = (f"{errors[on, 'spam']} + {errors[on, 'ham']}" for on in (False, True))
            rows.append((stream.partition("/")[2], taught, *cells))
    print(harness.table(("Stream", "Taught", "Without standing", "With it"), rows))


if __name__ == "__main__":
    main()
