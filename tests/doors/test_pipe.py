import os
import subprocess
import sys
from pathlib import Path

import pytest

from milter.filtering import activity
from tests.support.doors import HAM, SPAM, forged, untagged
from tests.support.programs import HAMWISE, hamwise

UNSCORED = b"X-Hamwise: unscored\n"


def test_the_output_is_the_input_plus_our_headers():
    envelope = b"From office@example.net Mon Jan  4 09:00:00 2027\n"
    raw = SPAM + b".\n..\nFrom here\n\xff\0\rno end"
    done = hamwise("filter", stdin=envelope + forged(raw).replace(b"\n", b"\r\n"))
    assert done.stdout.startswith(envelope + b"X-Spam-Flag: YES\r\nX-Spam-Level: *****")
    assert untagged(done.stdout) == envelope + raw.replace(b"\n", b"\r\n")
    assert not done.stderr


def test_a_large_message_passes_whole():
    raw = SPAM + b"x" * 25_000_000
    tagged = hamwise("filter", stdin=raw).stdout
    assert tagged.startswith(b"X-Spam-Flag: YES\n") and tagged.endswith(raw)


def test_the_users_lessons_count():
    hamwise("learn", "--spam", "--user", "bob", "--model", "none", "-", stdin=HAM)
    assert b"Flag: YES" in hamwise("filter", "--model", "none", "--user", "Bob", stdin=HAM).stdout
    assert b"Status: No" in hamwise("filter", "--model", "none", stdin=HAM).stdout


def test_lessons_still_count_after_a_change_of_model():
    hamwise("learn", "--spam", "-", stdin=HAM)
    assert b"Flag: YES" in hamwise("filter", "--model", "none", stdin=HAM).stdout


def test_a_pipe_never_rejects():
    Path(os.environ["HAMWISE_CONFIG"]).write_text("reject_above = 0.99\n")
    assert untagged(hamwise("filter", stdin=SPAM).stdout) == SPAM


@pytest.mark.parametrize(
    ("settings", "cause"),
    [('model = "/dev/null"', b"/dev/null"), ("treshold = 0.9", b"treshold"), ("[[[", b".toml")],
)
def test_a_bad_model_or_settings_file_passes_the_mail_on(settings, cause):
    Path(os.environ["HAMWISE_CONFIG"]).write_text(settings)
    done = hamwise("filter", stdin=forged(HAM))
    assert done.stdout == UNSCORED + HAM
    assert cause in done.stderr and done.stderr.count(b"\n") == 1


def test_defer_exits_75_with_no_output():
    Path(os.environ["HAMWISE_CONFIG"]).write_text('on_error = "defer"\n')
    assert hamwise("filter", "--model", "/dev/null", stdin=HAM, code=75).stdout == b""


def test_unscored_mail_is_counted(tmp_path):
    hamwise("filter", "--model", "/dev/null", "--state", tmp_path, stdin=HAM)
    assert activity.recent(tmp_path) == {"unscored": 1}


def test_output_that_was_cut_short_is_never_success(tmp_path):
    command = [
        "sh",
        "-c",
        'ulimit -f 8; PYTHONUNBUFFERED=1 "$0" filter >"$1"',
        HAMWISE,
        tmp_path / "out",
    ]
    assert subprocess.run(command, input=HAM + bytes(100_000)).returncode == os.EX_IOERR


def test_a_warning_that_cannot_be_written_does_not_spoil_the_mail():
    for redirection in "2>&-", "2>/dev/full":
        command = ["sh", "-c", f'"$0" filter --model /dev/null {redirection}', HAMWISE]
        done = subprocess.run(command, input=HAM, stdout=subprocess.PIPE)
        assert (done.returncode, done.stdout) == (0, UNSCORED + HAM)


def test_nothing_heavy_is_imported():
    command = [sys.executable, "-X", "importtime", "-m", "hamwise", "filter"]
    report = subprocess.run(command, input=HAM, capture_output=True, check=True).stderr.decode()
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "numpy" in imported
    assert not imported & {"asyncio", "logging", "email", "scipy", "rich", "redis", "watchdog"}
