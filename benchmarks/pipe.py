"""Times `hamwise filter` and filter.py, a process for each message, beside importing numpy.

python -m benchmarks.pipe CORPUS
"""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import harness

MESSAGES = 40
ROOT = Path(__file__).parents[1]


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
        # A read-only checkout, where our own modules are compiled anew for each message.
        for package in "classifier", "model":
            shutil.copytree(ROOT / package, folder / "bare" / package)
        bare, message = shutil.copy(ROOT / "filter.py", folder / "bare"), folder / "message"
        commands = {
            "`import numpy`": [sys.executable, "-c", "import numpy"],
            "`hamwise filter`": [harness.HAMWISE, "filter", "--state", folder / "fresh"],
            "with a settings file and lessons": [harness.HAMWISE, "filter", *taught],
            "filter.py": [sys.executable, ROOT / "filter.py", message],
            "with no bytecode": [sys.executable, "-B", bare, message],
        }
        kinds = {"small": harness.SMALL, "modern": harness.MODERN}
        rows = []
        for kind, indexes in kinds.items():
            raws = [mail.path.read_bytes() for mail in harness.sample(corpus, indexes, MESSAGES)]
            rows += compare(kind, commands, raws, message)
        rows += compare("25 MB", commands, [harness.large_message(25)] * 5, message)
    print(harness.table(["Mail", "Time", *commands], rows))


def compare(
    kind: str, commands: dict[str, list[object]], raws: list[bytes], message: Path
) -> list[list[str]]:
    def timed(command: list[object]) -> harness.Timing:
        with message.open("rb") as file:
            return harness.run(command, stdin=file)

    turns = []
    for raw in [raws[0], *raws]:
        message.write_bytes(raw)
        turns.append({name: timed(command) for name, command in commands.items()})
    del turns[0]  # it filled the caches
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
