"""Bulk learning beside bogofilter's training, each from nothing and to the last weight written."""

import shutil
import tempfile
from pathlib import Path

from benchmarks import harness

MAIL = {
    "small mail": (*harness.LESSONS, *harness.SMALL),
    "modern mail": harness.MODERN,
}


def main(argv: list[str] | None = None) -> int:
    parser = harness.parser(__doc__)
    parser.add_argument("--messages", type=int, default=20_000, help="at most, of each kind")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--clock", choices=harness.Timing._fields, default="wall")
    args = parser.parse_args(argv)
    rows = []
    for kind, indexes in MAIL.items():
        mail = harness.sample(args.corpus, indexes, args.messages)
        with tempfile.TemporaryDirectory() as folder:
            times = _race(Path(folder), mail, args.rounds, args.clock)
        ratios = (f"{times['bogofilter'] / times[name]:.2f}" for name in ("all cores", "one core"))
        rows.append((kind, f"{len(mail):,}", *(f"{t:.2f}" for t in times.values()), *ratios))
    header = "Mail", "Messages", "bogofilter, s", "hamwise learn, s", "with --jobs 1, s"
    print(harness.table((*header, "Times as fast", "with --jobs 1"), rows))
    return 0


def _race(folder: Path, mail: list[harness.Mail], rounds: int, clock: str) -> dict[str, float]:
    index, state, settings = folder / "mail.index", folder / "state", folder / "hamwise.toml"
    index.write_text("".join(f"{label} {path}\n" for label, path in mail))
    settings.touch()

    def hamwise(*flags: str) -> float:
        shutil.rmtree(state, ignore_errors=True)
        command = harness.HAMWISE, "learn", index, "--state", state, "--config", settings
        return float(getattr(harness.run([*command, *flags]), clock))

    contenders = {
        "bogofilter": lambda: harness.train_bogofilter(folder / "bogofilter", mail, clock),
        "all cores": hamwise,
        "one core": lambda: hamwise("--jobs", "1"),
    }
    return harness.in_turns(contenders, rounds)


if __name__ == "__main__":
    raise SystemExit(main())
