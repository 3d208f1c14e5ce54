"""What scripts/demo runs: the samples through the real daemon, into a temporary Maildir.

It ignores your own settings and lessons, and leaves nothing behind.
"""

import argparse
import os
import re
import smtplib
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "samples"
SHOWN = ("X-Spam-", "X-Hamwise", "From:", "Subject:")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument(
        "--web",
        metavar="ADDRESS",
        nargs="?",
        const="127.0.0.1:0",
        help="start the web page, with two users and a few weeks of made-up mail",
    )
    if web := parser.parse_args().web:
        import demo_web  # it loads the model

        demo_web.main(web)
    else:
        filter_samples()


def filter_samples() -> None:
    with tempfile.TemporaryDirectory(prefix="hamwise-demo-") as folder:
        maildir = Path(folder, "Maildir")
        serve = ["serve", "--smtp", "127.0.0.1:0", "--relay", str(maildir)]
        private = ["--config", os.devnull, "--state", os.path.join(folder, "state")]
        print("$ hamwise", *serve)
        command = [sys.executable, "-m", "hamwise", *serve, *private]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
            try:
                port = wait_for_port(daemon)
                for sample in sorted(SAMPLES.glob("*.eml")):
                    print(f"\nsamples/{sample.name}, sent to port {port} and delivered with:")
                    show(deliver(sample, port, maildir))
            finally:
                daemon.terminate()
    print("\nTo see why: .venv/bin/hamwise explain samples/spam-phishing.eml")
    print("To filter your own mail, follow a recipe in README.md.")


def wait_for_port(daemon: subprocess.Popen[str]) -> int:
    log = ""
    for line in daemon.stderr or ():
        log += line
        if ready := re.search(r"ready: .*127\.0\.0\.1:(\d+)", line):
            return int(ready[1])
    sys.exit(f"The daemon did not start:\n{log}")


def deliver(sample: Path, port: int, maildir: Path) -> str:
    with smtplib.SMTP("127.0.0.1", port, "localhost") as client:
        client.sendmail("sender@example.org", ["plot14@example.net"], sample.read_text("ascii"))
    [delivered] = maildir.glob("new/*")  # it is on disk before the daemon answers
    message = delivered.read_text("ascii")
    delivered.unlink()
    return message


def show(message: str) -> None:
    for line in message.partition("\n\n")[0].splitlines():
        if line.startswith(SHOWN):
            print("   ", line)


if __name__ == "__main__":
    main()
