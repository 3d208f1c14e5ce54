"""Running the real `hamwise serve`.

    with daemon("--milter", port, settings={"threshold": 0.8}) as d:
        ...

The state folder is the test's private one (tests/conftest.py), so `hamwise learn` reaches it.
"""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.programs import HAMWISE, wait_until


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, default=str, ensure_ascii=False)


class Daemon:
    def __init__(self, folder):
        self.config = folder / "hamwise.toml"
        self.log_file = folder / "log"
        self.process = None

    @property
    def pid(self):
        return self.process.pid

    def log(self):
        return self.log_file.read_text(errors="replace")

    def configure(self, settings):
        self.config.write_text("".join(f"{key} = {toml(v)}\n" for key, v in settings.items()))

    def children(self, role):
        """The ids of the live processes that are a "worker" or the "keeper"."""
        started = f"started {role}"
        lines = (line for line in self.log().splitlines() if started in line)
        live = {child.pid for child in psutil.Process(self.pid).children()}
        return [pid for pid in (int(line.split()[-1]) for line in lines) if pid in live]

    def workers(self):
        return self.children("worker")

    def wait_for(self, text, times=1):
        """Wait until the log has said `text` that often."""

        def said():
            ended = self.process.poll() is not None
            found = self.log().count(text) >= times
            assert found or not ended, f"the daemon ended before {text!r}:\n{self.log()}"
            return found

        wait_until(said, timeout=60)

    def reload(self, settings=None):
        """Send SIGHUP and wait until every process has taken the settings."""
        if settings is not None:
            self.configure(settings)
        expected = self.log().count("reloaded") + 1 + len(psutil.Process(self.pid).children())
        self.process.send_signal(signal.SIGHUP)
        self.wait_for("reloaded", expected)

    def stop(self):
        """Send SIGTERM and return the exit code."""
        self.process.terminate()
        return self.process.wait(timeout=30)

    def kill(self):
        """End all its processes at once, as a power cut would."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def daemon(*arguments, settings=None, command=(HAMWISE,), ready=True, quiet=False, **options):
    """`options` go to Popen. `command` stands for the word `hamwise`."""
    with tempfile.TemporaryDirectory(prefix="hamwise-") as folder:
        os.chmod(folder, 0o755)  # the daemon may run as another user
        running = Daemon(Path(folder))
        if settings is not None:
            running.configure(settings)
            arguments = ("--config", running.config, *arguments)
        with running.log_file.open("ab") as log:
            running.process = subprocess.Popen(
                [*map(str, command), "serve", *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **options,
            )
        try:
            if ready:
                running.wait_for("ready:")
            yield running
            running.stop()
        finally:
            running.kill()
            if not quiet:
                print(running.log()[-4000:])  # pytest shows it if the test failed
