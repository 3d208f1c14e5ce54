"""The short form of benchmarks/soak.py."""

import subprocess
import sys

import pytest

from benchmarks.soak_mail import Ledger, message
from tests.support.programs import ROOT, need, need_root

TAGS = b"X-Spam-Level: \nX-Spam-Status: No\nX-Hamwise: ham; probability=0.1\n"


@pytest.mark.timeout(400)
def test_every_door_keeps_its_promises_through_faults():
    need_root()
    for program in "unshare", "ip", "mount", "dovecot":
        need(program)
    command = [sys.executable, "-m", "benchmarks.soak", "--messages", "1500"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    for event in (
        "process killed",
        "next hop stalled",
        "for a full disk",
        "model replaced",
        "DNS",
        "imap",
    ):
        assert event in done.stdout


def test_the_ledger_sees_each_kind_of_failure():
    ledger = Ledger()
    ledger.acknowledged.update((number, "a") for number in (1, 2, 3, 4, 6))
    ledger.in_doubt[6, "a"] = 1
    for copy in TAGS + message(2) + b"\n", message(3), *(TAGS + message(n) for n in (4, 4, 6, 6)):
        ledger.arrive(copy, "a")
    ledger.close()
    kinds = [problem.partition(":")[0] for problem in ledger.problems]
    assert kinds == ["damaged", "untagged", "lost", "duplicated"]
