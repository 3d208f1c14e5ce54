"""From files to accuracy on 20 Newsgroups: `multinomial` against scikit-learn, on one core.

    python benchmarks/study_speed.py CORPUS_FOLDER

The two take turns, each in a process of its own. Time is CPU time, and memory is the peak.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

SCIKIT_LEARN = """
import json, sys
from pathlib import Path
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

train, test = (sorted(Path(folder).glob("*/*")) for folder in sys.argv[1:])
words = CountVectorizer(input="filename", encoding="latin-1")
model = MultinomialNB().fit(words.fit_transform(train), [path.parent.name for path in train])
accuracy = model.score(words.transform(test), [path.parent.name for path in test])
print(json.dumps({"accuracy": accuracy}))
"""


def measure(command: list[str]) -> tuple[float, float, float]:
    """CPU seconds, peak megabytes and accuracy."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[:3]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, json.loads(output)["accuracy"]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder that holds studies/newsgroups")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args(argv)
    train, test = (str(args.corpora / "studies/newsgroups" / part) for part in ("train", "test"))
    flags = ["--test", test, "--learner", "multinomial", "--jobs", "1", "--json"]
    commands = {
        "hamwise": [sys.executable, "-m", "hamwise", "evaluate", train, *flags],
        "scikit-learn": [sys.executable, "-c", SCIKIT_LEARN, train, test],
    }
    rounds = [[measure(command) for command in commands.values()] for _ in range(args.rounds)]
    for name, runs in zip(commands, zip(*rounds, strict=True), strict=True):
        seconds, megabytes, accuracy = map(statistics.median, zip(*runs, strict=True))
        print(f"{name:13} {seconds:5.2f} s  {megabytes:4.0f} MB  accuracy {accuracy:.2%}")
    time, memory = (statistics.median(a[at] / b[at] for a, b in rounds) for at in (0, 1))
    print(f"ratio         {time:5.2f}    {memory:4.2f}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
