"""Running hamwise and the real programs that it works with."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HAMWISE = str(Path(sys.executable).with_name("hamwise"))
# Each process has a stretch of its own, below the ports that the kernel gives to connections.
_FIRST_PORT = 12_000 + os.getpid() % 41 * 500
_PORTS = cycle(range(_FIRST_PORT, _FIRST_PORT + 500))


def need(program):
    """The program's path. Skips the test where it is not installed."""
    path = shutil.which(program, path=os.environ["PATH"] + ":/usr/sbin:/usr/local/sbin")
    return path or pytest.skip(f"{program} is not installed")


def need_root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def hamwise(*arguments, stdin=b"", code=0, **options):
    """Run the command to its end and check its exit code."""
    command = [HAMWISE, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, **options)
    assert done.returncode == code, done.stderr.decode(errors="replace")
    return done


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port


def wait_until(condition, timeout=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.02)
    return value
