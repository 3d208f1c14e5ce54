"""What `learn` makes of an old Maildir whose inbox holds spam that nobody moved."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks import harness

STREAMS = "classic/spamassassin", "classic/enron3", "classic/enron6", "modern/lists-nvdimm"
HAM, SPAM, TESTED = 500, 300, 200  # a third of the spam is left in the inbox


def main(argv: list[str] | None = None) -> None:
    args, rows = harness.parser(__doc__).parse_args(argv), []
    for stream in STREAMS:
        folder = args.corpus.absolute() / stream
        lines = [line.split(" ", 1) for line in (folder / "stream.index").read_text().splitlines()]
        ham, spam = ([folder / p for own, p in lines if own == label] for label in ("ham", "spam"))
        cases = ("no strays", "strays", "taught as ham")
        rows.append((folder.name, *(_caught(ham, spam, case) for case in cases)))
    header = "Stream", "No spam in the inbox", "100 spam there", "If those were taught as ham"
    print(harness.table(header, rows))


def _caught(ham: list[Path], spam: list[Path], case: str) -> str:
    """From a blank model, since the shipped one has seen these streams."""
    filed = [(at / HAM, "ham", path) for at, path in enumerate(ham[:HAM])]
    filed += [
        (at / SPAM, "spam" if at % 3 else "ham", path)
        for at, path in enumerate(spam[:SPAM])
        if at % 3 or case != "no strays"
    ]
    with tempfile.TemporaryDirectory() as name:
        folder, taught = Path(name), []
        for at, (_, label, path) in enumerate(sorted(filed)):
            copy = folder / "Maildir" / (".Junk" if label == "spam" else "") / "cur" / f"{at}:2,S"
            copy.parent.mkdir(parents=True, exist_ok=True)
            os.utime(shutil.copy(path, copy), (at, at))
            taught.append(f"{label} {copy}\n")
        later = [f"ham {path}\n" for path in ham[HAM:][:TESTED]]
        later += [f"spam {path}\n" for path in spam[SPAM:][:TESTED]]
        for file, lines in ("taught.index", taught), ("later.index", later), ("settings", []):
            (folder / file).write_text("".join(lines))

        def hamwise(*arguments: str) -> dict[str, int]:
            flags = "--json", "--model", "none", "--state", "state", "--config", "settings"
            return json.loads(
                subprocess.check_output([harness.HAMWISE, *arguments, *flags], cwd=folder)
            )

        left_out = hamwise("learn", "taught.index" if case == "taught as ham" else "Maildir")
        figures = hamwise("evaluate", "later.index")
    caught = TESTED - figures["false_negatives"]
    return f"{caught}, {figures['false_positives']}, {left_out['suspect']}"


if __name__ == "__main__":
    main()
