"""Times `hamwise filter`, one process for each message, beside the bare import of numpy.

python -m benchmarks.pipe CORPUS
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import harness

MESSAGES = 40


def main() -> None:
    corpus = harness.parser(__doc__).parse_args().corpus
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # An installed package has its bytecode, and the filter starts no BLAS threads either.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.pop("HAMWISE_CONFIG", None)
        os.environ.update(PYTHONPYCACHEPREFIX=name, XDG_CONFIG_HOME=name, OPENBLAS_NUM_THREADS="1")
        (folder / "settings.toml").write_text('threshold = 0.9\nlocal_domains = ["example.org"]\n')
        taught = ["--state", folder / "taught", "--config", folder / "settings.toml", "--user", "a"]
        harness.run([harness.HAMWISE, "learn", *taught, corpus / harness.LESSONS[0]])
        commands = {
            "numpy": [sys.executable, "-c", "import numpy"],
            "plain": [harness.HAMWISE, "filter", "--state", folder / "fresh"],
            "taught": [harness.HAMWISE, "filter", *taught],
        }
        kinds = {"small": harness.SMALL, "modern": harness.MODERN}
        rows = []
        for kind, indexes in kinds.items():
            raws = [mail.path.read_bytes() for mail in harness.sample(corpus, indexes, MESSAGES)]
            rows += compare(kind, commands, raws)
        rows += compare("25 MB", commands, [harness.large_message(25)] * 5)
    header = ["Mail", "Time", "`import numpy`", "Plain", "With a settings file and lessons"]
    print(harness.table(header, rows))


def compare(kind: str, commands: dict[str, list[object]], raws: list[bytes]) -> list[list[str]]:
    turns = [
        {name: harness.run(command, input=raw) for name, command in commands.items()}
        for raw in [raws[0], *raws]
    ][1:]
    rows = []
    for clock in "wall", "cpu":
        numpy, *ours = (
            statistics.median(getattr(turn[name], clock) for turn in turns) for name in commands
        )
        cells = [f"{seconds * 1000:.0f} ms, {seconds / numpy:.2f} times" for seconds in ours]
        rows.append([kind, clock, f"{numpy * 1000:.0f} ms", *cells])
    return rows


if __name__ == "__main__":
    main()
