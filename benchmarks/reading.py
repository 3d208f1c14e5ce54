"""Time the reader. Then check that every message in a corpus folder gets a verdict, and that the
text which the reader finds agrees with the expected results of Stalwart's mail-parser.
"""

import json
import math
import time
from collections.abc import Iterator
from pathlib import Path

import hamwise
from benchmarks import harness
from classifier.mail import mime
from classifier.mail.decoding import header_text
from classifier.mail.message import read

KINDS = {
    "Enron": ("classic/enron2/stream.index",),
    "SpamAssassin": ("classic/spamassassin/stream.index",),
    "modern HTML": harness.MODERN,
}


def main(argv: list[str] | None = None) -> None:
    corpus = harness.parser(__doc__).parse_args(argv).corpus
    print(_speed(corpus), flush=True)
    files = [path for path in corpus.rglob("*") if path.is_file()]
    verdicts = hamwise.load().classify_all(path.read_bytes() for path in files)
    print(f"{sum(math.isfinite(v.log_odds) for v in verdicts):,} of {len(files):,} files scored")

    cases = sorted((corpus / "mime/stalwart-mail-parser/eml").rglob("*.eml"))
    differing = [case for case in cases if not _agrees(case)]
    print(f"{len(cases) - len(differing)} of {len(cases)} agree on the subject and all the text")
    for case in differing:
        print("  differs:", case.relative_to(corpus))


def _speed(corpus: Path) -> str:
    """Each message is read once, and before any other work, since caches would flatter a repeat."""
    rows = []
    for kind, indexes in KINDS.items():
        raws = [mail.path.read_bytes() for mail in harness.sample(corpus, indexes, 2000)]
        started = time.process_time()
        for raw in raws:
            read(raw)
        each = (time.process_time() - started) / len(raws)
        rows.append((kind, f"{sum(map(len, raws)) / len(raws) / 1000:.0f}", f"{each * 1e6:,.0f}"))
    return harness.table(("Mail", "KB each", "µs each"), rows)


def _agrees(case: Path) -> bool:
    expected = json.loads(case.with_suffix(".json").read_bytes())
    message = mime.parse(case.read_bytes())
    texts = [p.text() for p, _ in mime.leaves(message) if p.media_type.startswith(b"text/")]
    subjects = [h["value"] for h in expected["parts"][0]["headers"] if h["name"] == "subject"]
    subject = "".join(value["Text"] for value in subjects if value != "Empty")
    found = _squeezed("".join(texts))
    return _squeezed(subject) == _squeezed(
        header_text(message.headers.get(b"subject", b""))
    ) and all(_squeezed(text) in found for text in _texts(expected))


def _texts(message: dict) -> Iterator[str]:
    for part in message["parts"]:
        ((kind, body),) = part["body"].items()
        if kind == "Message":
            yield from _texts(body)
        elif kind in ("Text", "Html"):
            yield body


def _squeezed(text: str) -> str:
    return "".join(text.split())


if __name__ == "__main__":
    main()
