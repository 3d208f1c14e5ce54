"""A message that hangs or kills a process is passed on unscored, and never read again."""

import os
import subprocess
import sys
from contextlib import suppress

import pytest

from milter.mailboxes.maildir import writing
from tests.support import clients
from tests.support.daemon import daemon
from tests.support.programs import wait_until
from tests.support.service import address, letter

FAULTY = """
import os, signal, sys, time, hamwise.cli
from classifier.scoring import scorer
from milter.filtering import guard
guard.PATIENCE, read = 2, scorer.read
def faulty(raw):
    if b"fatal" in raw:
        {}
    return read(raw)
scorer.read = faulty
sys.exit(hamwise.cli.main())
"""
HANG = "time.sleep(999)"
FATAL = letter(1, "fatal")


def faulty(fault):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    return {"command": [sys.executable, "-c", FAULTY.format(fault)], "env": environment}


def tries_until_passed(door):
    for tries in range(1, 5):
        with suppress(OSError, EOFError, AssertionError), clients.Milter(door) as client:
            return tries, client.send(FATAL).added
    return None


@pytest.mark.parametrize(
    ("fault", "tries"),
    [(HANG, 2), ("os.abort()", 2), ("os.kill(os.getpid(), signal.SIGKILL)", 3)],
)
def test_at_a_door(fault, tries):
    chosen = {"milter": (door := address()), "on_error": "defer"}
    for expected in tries, 1:  # a restart does not forget
        with daemon(settings=chosen, **faulty(fault)):
            taken, added = tries_until_passed(door)
            assert (taken, b"X-Hamwise: unscored" in added) == (expected, True)
            with clients.Milter(door) as client:
                assert b"probability" in client.send(letter(2)).added


def test_in_a_maildir(tmp_path):
    writing.create(tmp_path)
    with daemon("--maildir", tmp_path, **faulty(HANG)) as running:
        for raw in FATAL, letter(2):
            writing.deliver(tmp_path, raw)

        def tagged():
            with suppress(FileNotFoundError):
                found = [path.read_bytes() for path in tmp_path.glob("new/*")]
                return len(found) == 2 and all(b"X-Hamwise" in raw for raw in found) and found

        assert [b"fatal" in raw for raw in wait_until(tagged) if b"unscored" in raw] == [True]
        assert running.log().count("has hung") == 1


def test_in_the_pipe_filter():
    options = faulty(HANG)
    done = subprocess.run(
        [*options["command"], "filter"], input=FATAL, capture_output=True, env=options["env"]
    )
    assert (done.returncode, done.stdout) == (0, b"X-Hamwise: unscored\n" + FATAL)
