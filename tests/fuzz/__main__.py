"""Fuzz one of our parsers with atheris (pip install -e '.[fuzz]').

    python -m tests.fuzz TARGET [--seconds 300] [--folder FOLDER]

An input that breaks an invariant is saved in the folder as crash-* or timeout-*, and the exit
code is not 0. To run it again: python -m tests.fuzz TARGET --replay FILE
"""

import argparse
import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["classifier", "milter"]):
    from tests.fuzz.targets import TARGETS

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description="Fuzz a parser.")
parser.add_argument("target", choices=TARGETS)
parser.add_argument("--seconds", type=int, default=300)
parser.add_argument("--folder", type=Path, help="keeps the inputs found (default: a new one)")
parser.add_argument("--replay", type=Path, metavar="FILE")
args = parser.parse_args()
target = TARGETS[args.target]

if args.replay:
    target.check(args.replay.read_bytes())
    sys.exit()

folder = args.folder or Path(tempfile.mkdtemp(prefix=f"fuzz-{args.target}-"))
(inputs := folder / "inputs").mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(target.seeds()):
    (inputs / f"seed-{number}").write_bytes(seed)
# Coverage does not see inside a regular expression, so the words that they look for are given.
words = ("".join(f"\\x{byte:02x}" for byte in word) for word in target.words)
(folder / "words").write_text("".join(f'"{word}"\n' for word in words))
# Under atheris the reader target grows by a kilobyte a run; without it, it does not grow.
flags = [f"-max_total_time={args.seconds}", "-timeout=30", "-rss_limit_mb=3072"]
flags += [f"-dict={folder}/words", f"-artifact_prefix={folder}/"]


def mutate(data, most, seed):
    own = target.mutate and seed % 2 and target.mutate(data, random.Random(seed))
    return own[:most] if own else atheris.Mutate(data, most)


options = {"custom_mutator": mutate} if target.mutate else {}
atheris.Setup([sys.argv[0], *flags, str(inputs)], target.check, **options)
atheris.Fuzz()
