"""What `scripts/demo --web` runs: the real daemon on made-up Maildirs, until it is interrupted."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from demo_mail import USERS, samples

from classifier.lessons.rules import Rule
from milter import running, settings
from milter.filtering import tagging
from milter.filtering.history import recording
from milter.filtering.screening import Screener
from milter.mailboxes.maildir.writing import create, deliver
from milter.teaching.teacher import Teacher

HAMWISE = [sys.executable, "-m", "hamwise"]
UNTOUCHED_SECONDS = 5 * 24 * 3600  # the users have corrected only what is older


def main(web: str) -> None:
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)  # so that the folder is removed
    with tempfile.TemporaryDirectory(prefix="hamwise-demo-") as name, suppress(KeyboardInterrupt):
        folder = Path(name)
        config = folder / "hamwise.toml"
        config.write_text(
            f'state = "{folder}/state"\nmaildir = ["{folder}/mail/*/Maildir"]\n'
            'maildir_user = "{1}"\nlog_level = "warning"\nlearn_settled = false\n'
        )
        print("Filtering a few weeks of made-up mail...", flush=True)
        fill(config)
        with subprocess.Popen([*HAMWISE, "serve", "--web", web, "--config", config]) as daemon:
            try:
                while not running.daemon(f"{folder}/state"):
                    if daemon.poll() is not None:
                        sys.exit("The daemon did not start.")
                    time.sleep(0.05)
                show_links(config)
                daemon.wait()
            finally:
                daemon.terminate()


def fill(config: Path) -> None:
    """Does what the daemon and the users would have done over those weeks."""
    chosen, now = settings.load(str(config)), time.time()
    screener = Screener(chosen)
    with closing(Teacher(chosen, screener.scorer)) as teacher:
        rules = [Rule("allow", "school.example"), Rule("block", "sales@cheap-pills.example")]
        teacher.add_rules(USERS[0], rules)
        teacher.keep_up()
        for sample in samples(now):
            screened = screener.judge(sample.raw, [sample.user], door="lmtp")
            recording.record(screener, screened, when=sample.time)
            outcome = screened.outcome
            is_spam = outcome.verdict is not None and outcome.verdict.verdict == "spam"
            if sample.wanted == is_spam and sample.time < now - UNTOUCHED_SECONDS:
                is_spam = not is_spam
                label = "spam" if is_spam else "ham"
                teacher.teach(sample.user, label, [sample.raw])
                teacher.keep_up()
            inbox = config.parent / "mail" / sample.user / "Maildir"
            create(inbox)
            create(inbox / ".Junk")
            file = deliver(inbox / ".Junk" if is_spam else inbox, tagging.tag(sample.raw, outcome))
            os.utime(file, (sample.time, sample.time))


def show_links(config: Path) -> None:
    link = [*HAMWISE, "link", "--config", str(config)]
    print("\nEach link signs one person in, once, within 15 minutes:\n")
    for name, flags in [*((user, ["--user", user]) for user in USERS), ("the admin", [])]:
        print(f"  {name:18}", subprocess.check_output([*link, *flags], text=True), end="")
    print(f"\nFor another: .venv/bin/hamwise link --config {config} --user {USERS[0]}")
    print(f"The Maildirs are in {config.parent}/mail. Ctrl-C ends the demo and removes them.")
    sys.stdout.flush()
