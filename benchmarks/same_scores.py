"""Checks that real mail gets the same score at every door. Exits with 1 if any message does not.

python -m benchmarks.same_scores CORPUS [--messages 1000]
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks import harness
from tests.support import every_door


def main() -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--messages", type=int, default=1000, help="half small, half modern")
    args = parser.parse_args()
    mail = harness.sample(args.corpus, harness.SMALL, args.messages // 2)
    mail += harness.sample(args.corpus, harness.MODERN, args.messages - len(mail))
    paths = [message.path for message in mail]
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(
            HAMWISE_STATE=f"{folder}/state", HAMWISE_CONFIG=os.devnull, PYTHONPYCACHEPREFIX=folder
        )
        found = every_door.probabilities(paths, Path(folder))
        labels = every_door.labels(paths)
    expected = found.pop("classify")
    answers = {door: (scores, expected) for door, scores in found.items()}
    answers["filter.py"] = labels, ["spam" if score >= 0.5 else "ham" for score in expected]
    rows = []
    for door, pair in answers.items():
        wrong = [row for row in zip(paths, *pair, strict=True) if row[1] != row[2]]
        for path, got, wanted in wrong:
            print(f"{path}: {door} gave {got}, classify {wanted}", file=sys.stderr)
        rows.append((door, len(paths), len(wrong)))
    print(harness.table(["Door", "Messages", "Unlike `hamwise classify`"], rows))
    return int(any(row[2] for row in rows))


if __name__ == "__main__":
    sys.exit(main())
