"""What the benchmarks share: the mail, clocks, taking turns with a peer, and tables.

A machine's speed drifts, so contenders take turns within one run and only ratios are compared.
"""

import argparse
import base64
import os
import random
import resource
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import psutil

HAMWISE = str(Path(sys.executable).with_name("hamwise"))
SMALL = ("classic/spamassassin/test.index",)
MODERN = tuple(
    f"modern/{name}/all.index"
    for name in ("commercial", "promotions", "rebuilt-newsletters", "cwl-email-corpus")
)
LESSONS = ("classic/spamassassin/train.index",)


class Mail(NamedTuple):
    label: str
    path: Path


class Timing(NamedTuple):
    wall: float
    cpu: float


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("corpus", type=Path, help="the folder that holds classic/ and modern/")
    return arguments


def sample(corpus: Path, indexes: Iterable[str], count: int) -> list[Mail]:
    """Up to `count` messages from these indexes, the same on every run."""
    mail = []
    for index in (corpus.absolute() / name for name in indexes):
        lines = (line.split(" ", 1) for line in index.read_text().splitlines())
        mail += [Mail(label, index.parent / path) for label, path in lines]
    return random.Random(1).sample(mail, min(count, len(mail)))


def large_message(megabytes: int) -> bytes:
    """A short note with one attachment, as most large mail is."""
    attachment = random.Random(megabytes).randbytes(megabytes * 10**6 * 57 // 77)
    return (
        b"From: accounts@example.org\nTo: office@example.net\nSubject: Scanned contract\n"
        b"Message-ID: <scan-%d@example.org>\nMIME-Version: 1.0\n"
        b'Content-Type: multipart/mixed; boundary="part"\n\n'
        b"--part\nContent-Type: text/plain\n\n%s\n"
        b'--part\nContent-Type: application/pdf; name="contract.pdf"\n'
        b"Content-Transfer-Encoding: base64\n\n%s--part--\n"
    ) % (
        megabytes,
        b"Here is the signed contract. Please file it with the others before the audit.\n" * 5,
        base64.encodebytes(attachment),
    )


def run(command: Sequence[object], ok: Sequence[int] = (0,), **options: Any) -> Timing:
    """Run a command to its end, with no output kept. `options` go to subprocess.run."""
    options.setdefault("stdout", subprocess.DEVNULL)
    cpu, wall = _children_cpu(), time.perf_counter()
    done = subprocess.run(list(map(str, command)), stderr=subprocess.PIPE, **options)
    timing = Timing(time.perf_counter() - wall, _children_cpu() - cpu)
    if done.returncode not in ok:
        sys.exit(f"{command[0]} exited with {done.returncode}: {done.stderr.decode()[-2000:]}")
    return timing


@contextmanager
def background(command: list[object], address: tuple[str, int], log: Path) -> Iterator[int]:
    """Run a server until the block ends. Gives its process id once it listens."""
    with log.open("ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
    try:
        while not _listening(address):
            if process.poll() is not None:
                sys.exit(f"{command[0]} did not start: {log.read_text()[-2000:]}")
            time.sleep(0.05)
        yield process.pid
    finally:
        process.terminate()
        process.wait()


def in_turns(contenders: Mapping[str, Callable[[], float]], rounds: int = 3) -> dict[str, float]:
    """The median of each contender's figure, after a round to warm up."""
    turns = [{name: turn() for name, turn in contenders.items()} for _ in range(1 + rounds)]
    return {name: statistics.median(turn[name] for turn in turns[1:]) for name in contenders}


def family(*pids: int) -> list[psutil.Process]:
    """These processes and all their descendants."""
    heads = [psutil.Process(pid) for pid in pids]
    return heads + [child for head in heads for child in head.children(recursive=True)]


def cpu_seconds(processes: Iterable[psutil.Process]) -> float:
    """User and system time so far, to the nanosecond; /proc counts in steps of 10 ms."""
    # Linux's id for the CPU clock of a process, as clock_getcpuclockid(3) makes it.
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in processes)


def pss_mib(processes: Iterable[psutil.Process]) -> float:
    """Memory in use, with each shared page divided among those that map it."""
    return sum(process.memory_full_info().pss for process in processes) / 2**20


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Markdown."""
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def isolated(command: Sequence[object]) -> int:
    """Run a command where it can reach only its own loopback, and nothing can outlive it."""
    as_root = ["--map-root-user"] if os.geteuid() else []
    unshare = ["unshare", *as_root, "--net", "--pid", "--mount-proc", "--kill-child"]
    with_loopback = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    sys.stdout.flush()
    root = Path(__file__).parents[1]  # where `python -m benchmarks.NAME` finds us
    return subprocess.run([*unshare, *with_loopback, *map(str, command)], cwd=root).returncode


def is_isolated() -> bool:
    return os.getpid() == 1 and list(psutil.net_if_stats()) == ["lo"]


def _listening(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def train_bogofilter(home: Path, mail: Sequence[Mail], clock: str = "wall") -> float:
    """From nothing. Returns the seconds that it took."""
    home.mkdir(exist_ok=True)
    (home / "wordlist.db").unlink(missing_ok=True)
    seconds = 0.0
    for label, flag in ("spam", "-s"), ("ham", "-n"):
        paths = "".join(f"{path}\n" for found, path in mail if found == label).encode()
        seconds += getattr(run(["bogofilter", "-C", "-d", home, flag, "-b"], input=paths), clock)
    return seconds
