"""Show the words, headers and signs that decided a message's verdict, with their weights. The
weights add up to the log odds, and a positive one speaks for spam.
"""

import argparse
import json
import math
from collections import defaultdict
from typing import Any

from classifier import loading
from classifier.corpus.sources import Sources
from classifier.errors import DataError
from classifier.features.groups import SIGNS
from classifier.labels import HAM_SPAM, Evidence
from classifier.text import printable
from hamwise import options
from milter.filtering.reasons import sentence
from milter.senders.checking import Senders

_WORTH_SAYING = 0.1  # log odds


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a message, or - for standard input")
    parser.add_argument(
        "--top",
        metavar="N",
        type=options.positive,
        default=20,
        help="terms to show (default: 20; --json gives all)",
    )
    options.add_model(parser)
    options.add_user(parser)
    options.add_json(parser)
    options.add_settings(parser)


def run(args: argparse.Namespace) -> int:
    settings = options.settings_from(args)
    chosen = loading.load(settings.model)
    documents = Sources().documents([args.file])
    document = next(documents, None)
    if document is None or next(documents, None):
        raise DataError(f"{args.file} does not hold exactly one message", "give one that does")
    raw = document.read()
    result: dict[str, Any]
    said: list[Evidence] = []
    if chosen.classes == HAM_SPAM:
        scorer, user = options.scorer_from(settings, chosen), options.user_from(args, settings)
        scores = scorer.score([raw], user, Senders(settings).checks([raw], user, scorer))
        verdict, evidence = scores.verdicts[0], scores.evidence(0)
        result = verdict._asdict() | {"threshold": scores.threshold}
        signs = [term for term in evidence if term.group in SIGNS]
        named = sorted(signs + scores.after_the_model(0), key=lambda term: -abs(term.weight))
        said = [term for term in named if abs(term.weight) >= _WORTH_SAYING]
        title = (
            f"{verdict.verdict}: probability of spam {verdict.probability:.4f}, "
            f"log odds {verdict.log_odds:+.2f}"
        )
    else:
        row = chosen.scores([raw])[0]
        label, probability = chosen.classes[row.argmax()], math.exp(row.max())
        evidence, result = chosen.explain(raw), {"label": label, "probability": probability}
        title = f"{printable(label)}: probability {probability:.4f}"
    evidence.sort(key=lambda term: -abs(term.weight))
    if args.json:
        terms = [term._asdict() for term in evidence]
        print(
            json.dumps(
                {
                    "source": document.source,
                    **result,
                    "evidence": terms,
                    "reasons": list(map(sentence, said)),
                }
            )
        )
    else:
        print(title)
        _print_terms(evidence, args.top)
        if said:
            print("", *(f"{t.weight:+7.2f}  {printable(sentence(t))}" for t in said), sep="\n")
    return 0


def _print_terms(evidence: list[Evidence], top: int) -> None:
    totals: dict[str, float] = defaultdict(float)
    for term in evidence:
        totals[term.group] += term.weight
    print(", ".join(f"{group} {total:+.2f}" for group, total in totals.items()), end="\n\n")
    width = max(map(len, totals), default=0)
    for term in evidence[:top]:
        print(f"{term.weight:+7.3f}  {term.group:{width}}  {printable(term.text[:70])}".rstrip())
    if rest := evidence[top:]:
        print(f"{sum(term.weight for term in rest):+7.3f}  {len(rest)} lighter terms")
