"""`classify` and `train` beside bogofilter, and how their cost grows with the job."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import HAMWISE, Mail

CLASSIC = tuple(
    f"classic/{name}/stream.index" for name in ("spamassassin", "enron2", "enron5", "enron6")
)


def main(argv: list[str] | None = None) -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=list(PARTS))
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "hamwise.toml").touch()
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(HAMWISE_CONFIG=f"{name}/hamwise.toml", HAMWISE_STATE=f"{name}/untaught")
        for part in args.only:
            print(PARTS[part](args.corpus, folder), flush=True)


def _classify(corpus: Path, folder: Path) -> str:
    lessons = harness.sample(corpus, harness.LESSONS, 20_000)
    harness.train_bogofilter(folder / "bogofilter", lessons)
    taught = "--state", folder / "taught"
    harness.run([HAMWISE, "learn", _index(folder, lessons), *taught])
    large = [Mail("ham", folder / f"{size}.eml") for size in (1, 2, 5, 10, 25)]
    for _, path in large:
        path.write_bytes(harness.large_message(int(path.stem)))
    kinds = {
        "classic": harness.sample(corpus, CLASSIC, 20_000),
        "SpamAssassin alone": _repeated(harness.sample(corpus, CLASSIC[:1], 20_000), 20_000),
        "modern": harness.sample(corpus, harness.MODERN, 2000),
        "1 to 25 MB": _repeated(large, 50),
    }
    rows = []
    for kind, mail in kinds.items():
        command = HAMWISE, "classify", "--jobs", 1, _index(folder, mail)
        peer = "bogofilter", "-C", "-d", folder / "bogofilter", "-TT", "-b"
        contenders = {
            "peer": partial(_cpu, peer, input=_listing(mail), ok=(0, 1, 2)),
            "shipped": partial(_cpu, command),
            "lessons": partial(_cpu, (*command, *taught)),
        }
        cpu = harness.in_turns(contenders)
        ratios = (f"{cpu['peer'] / cpu[name]:.1f}" for name in ("shipped", "lessons"))
        rows.append((kind, f"{len(mail):,}", f"{cpu['peer'] / len(mail) * 1e6:,.0f}", *ratios))
    header = "Mail", "Messages", "bogofilter, µs each", "Times as fast", "with lessons"
    return harness.table(header, rows)


def _train(corpus: Path, folder: Path) -> str:
    rows = []
    kinds = {"classic": CLASSIC, "SpamAssassin alone": CLASSIC[:1], "modern": harness.MODERN}
    for kind, indexes in kinds.items():
        mail = harness.sample(corpus, indexes, 20_000)
        command = HAMWISE, "train", _index(folder, mail), "--output", folder / "model"
        wall = harness.in_turns(
            {
                "peer": partial(harness.train_bogofilter, folder / "bogofilter", mail),
                "ours": lambda command=command: harness.run(command).wall,
            }
        )
        ratio = f"{wall['peer'] / wall['ours']:.2f}"
        rows.append((kind, f"{len(mail):,}", f"{wall['peer']:.2f}", ratio))
    return harness.table(("Mail", "Messages", "bogofilter, s", "Times as fast"), rows)


def _growth(corpus: Path, folder: Path) -> str:
    def corpus_of(count: int) -> Path:
        return _index(folder, harness.sample(corpus, CLASSIC, count))

    def page_of(kilobytes: int) -> Path:
        (folder / "page").write_bytes(b"Content-Type: text/html\n\n" + b"<p></p>" * 143 * kilobytes)
        return folder / "page"

    jobs = {
        "classify 2,000 messages": (["classify"], corpus_of, 2000),
        "train on 2,000 messages": (["train", "--output", folder / "model"], corpus_of, 2000),
        "classify 2.5 MB of empty tags": (["classify"], page_of, 2500),
    }
    rows = []
    for name, (command, make, size) in jobs.items():
        small, large = (
            _usage([HAMWISE, *command, "--jobs", 1, make(n)]) for n in (size, 10 * size)
        )
        rows.append((name, *(f"{b / a:.1f}" for a, b in zip(small, large, strict=True))))
    return harness.table(("Ten times this job", "Times the CPU", "Times the peak memory"), rows)


def _usage(command: list[object]) -> tuple[float, int]:
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def _cpu(command: tuple[object, ...], **options: object) -> float:
    return harness.run(command, **options).cpu


def _repeated(mail: list[Mail], count: int) -> list[Mail]:
    return list(islice(cycle(mail), count))


def _listing(mail: list[Mail]) -> bytes:
    return "".join(f"{path}\n" for _, path in mail).encode()


def _index(folder: Path, mail: list[Mail]) -> Path:
    (folder / "mail.index").write_text("".join(f"{label} {path}\n" for label, path in mail))
    return folder / "mail.index"


PARTS = {"classify": _classify, "train": _train, "growth": _growth}

if __name__ == "__main__":
    main()
