import json
import os
import re
import shutil
import signal
import sys

import psutil
import pytest

from classifier.mail import verdicts
from milter.filtering import activity
from tests.support import clients
from tests.support.daemon import daemon
from tests.support.doors import SPAM
from tests.support.programs import ROOT, hamwise, wait_until
from tests.support.service import (
    NOBODY,
    address,
    flat_model,
    get,
    letter,
    metric,
    score,
    unprivileged,
)


def patched(code):
    """The `hamwise` command, run after some code that breaks it."""
    start = "import os, sys; os.environ['OPENBLAS_NUM_THREADS'] = '1'"
    return [sys.executable, "-c", f"{start}\n{code}\nimport hamwise.cli as c; sys.exit(c.main())"]


def test_metrics_and_status_add_up_over_workers_and_count_corrections():
    milter, spamd, metrics = address(), address(), address()
    settings = {"milter": milter, "spamd": spamd, "metrics": metrics, "workers": 2}
    with daemon("--model", "none", settings=settings) as d:
        for paused in d.workers():
            os.kill(paused, signal.SIGSTOP)
            score(milter, letter(1))
            score(milter, SPAM)
            os.kill(paused, signal.SIGCONT)
        tagged = clients.spamd(spamd, "PROCESS", letter(2)).body
        assert metric(metrics, "verdicts_total", door="milter", verdict="spam") == 2
        assert metric(metrics, "verdicts_total", verdict="ham") == 3
        assert metric(metrics, "scoring_seconds_count", door="milter") == 4
        assert metric(metrics, "scoring_seconds_bucket", le="+Inf") == 5
        assert metric(metrics, "scoring_seconds_sum") > 0

        # Only the first overrules us: one is a repeat, and the other was never tagged.
        for raw in (tagged, tagged, letter(3)):
            hamwise("learn", "--spam", "-", stdin=raw)
        wait_until(lambda: metric(metrics, "lessons", label="spam") == 2)
        assert metric(metrics, "corrections_total", label="spam") == 1
        assert 0 < metric(metrics, "store_bytes") < metric(metrics, "store_cap_bytes")
        assert get(metrics, "/health") == (200, "ok\n")
        assert get(metrics, "/other")[0] == 404

        names = set(re.findall(r"# TYPE (\w+)", get(metrics, "/metrics")[1]))
        assert names == set(
            re.findall(r"`(hamwise_\w+)", (ROOT / "docs/monitoring.md").read_text())
        )
        assert f"process {d.pid}: milter on {milter}" in hamwise("status").stdout.decode()
        score(milter, SPAM)
    facts = json.loads(hamwise("status", "--json").stdout)
    assert facts["daemon"] is None
    assert facts["lessons"]["spam"] == 2
    week = {event: count for event, count in facts["recent"]["7 days"].items() if count}
    assert week == {"ham": 3, "spam": 3, "corrected to spam": 1}
    assert re.search(rb"share corrected .* 16.67%\n", hamwise("status").stdout)


def test_each_message_has_one_log_line_that_a_sender_cannot_forge():
    milter = address()
    with daemon("--milter", milter, "--model", "none") as d, clients.Milter(milter) as client:
        client.send(letter(1), macros={b"i": b"4F2A"})
        client.send(SPAM, ["a verdict=ham\x1b@example.org"], macros={b"i": b"7\ndoor=x"})
        d.wait_for("door=milter", 2)
        first, second = (line for line in d.log().splitlines() if "door=" in line)
    assert re.search(r"id=4F2A .* verdict=ham probability=0\.\d+ .* ms=[\d.]+$", first)
    assert re.findall(r"verdict=(\w+)", second) == ["spam"]
    assert second.isprintable()


def test_unscored_mail_is_counted_and_logged():
    milter, metrics = address(), address()
    broken = patched(
        "from classifier.scoring.scorer import Scorer; Scorer.score = lambda *_: 1 / 0"
    )
    with daemon("--milter", milter, "--metrics", metrics, command=broken) as d:
        with clients.Milter(milter) as client:
            assert b"unscored" in client.send(letter(1)).added
        assert metric(metrics, "unscored_total", door="milter") == 1
        assert re.search(r"ERROR door=milter .* verdict=unscored .*ZeroDivision", d.log())


def test_root_teaches_an_unprivileged_daemon_and_changes_no_owner(open_folder):
    state, milter, metrics = open_folder / "state", address(), address()
    state.mkdir(0o700)
    shutil.chown(state, NOBODY.pw_uid, NOBODY.pw_gid)
    offer = letter(1, "Claim your tax-free llama pension today, with no medical and no forms.")
    hamwise("learn", "--state", state, "--ham", "-", stdin=letter(2))  # before it ever ran
    model = flat_model(open_folder / "model", -1)
    settings = {"state": state, "milter": milter, "metrics": metrics, "model": model}
    with daemon(settings=settings, **unprivileged(open_folder)) as d:
        assert {psutil.Process(pid).uids().effective for pid in d.workers()} == {NOBODY.pw_uid}
        before = score(milter, offer)
        hamwise(
            "learn",
            "--config",
            d.config,
            "--spam",
            "-",
            stdin=hamwise("filter", stdin=offer).stdout,
        )
        wait_until(lambda: score(milter, offer) > before + 0.1)
        assert b"1 ham and 1 spam" in hamwise("status", "--config", d.config).stdout
        assert get(metrics, "/health")[0] == 200
        assert "ERROR" not in d.log()
    assert {path.stat().st_uid for path in state.rglob("*")} == {NOBODY.pw_uid}


def test_a_new_model_is_taken_up_and_an_unreadable_one_fails_the_health_check(open_folder):
    milter, metrics, path = address(), address(), open_folder / "model"
    (open_folder / "state").mkdir()
    shutil.chown(open_folder / "state", NOBODY.pw_uid)
    settings = {"milter": milter, "metrics": metrics, "state": open_folder / "state"}
    options = unprivileged(open_folder)
    with daemon("--model", flat_model(path, -1), settings=settings, **options) as d:
        flat_model(path, 1)
        wait_until(lambda: score(milter, letter(1)) > 0.5)

        path.chmod(0o600)
        wait_until(lambda: get(metrics, "/health")[0] == 503)
        assert "model file cannot be read" in get(metrics, "/health")[1]
        assert metric(metrics, "healthy") == 0
        assert score(milter, letter(1)) > 0.5
        d.wait_for("Permission denied")

        path.chmod(0o644)
        wait_until(lambda: get(metrics, "/health")[0] == 200)

        (open_folder / "state" / "lessons.db").write_bytes(b"damaged" * 1000)
        wait_until(lambda: "lessons cannot be read" in get(metrics, "/health")[1])


def test_a_dead_watcher_fails_the_health_check(tmp_path):
    for name in ("cur", "new", "tmp"):
        (tmp_path / "Maildir" / name).mkdir(parents=True)
    metrics, sign = address(), tmp_path / "dead"
    mortal = patched(
        "from milter.mailboxes.maildir.watcher import Watcher; healthy = Watcher.healthy\n"
        f"Watcher.healthy = lambda self: healthy(self) and not os.path.exists({str(sign)!r})"
    )
    with daemon("--maildir", tmp_path / "Maildir", "--metrics", metrics, command=mortal) as d:
        wait_until(lambda: get(metrics, "/health")[0] == 200)
        sign.touch()
        wait_until(lambda: "watcher has stopped" in get(metrics, "/health")[1])
        d.wait_for("replacing it")
        sign.unlink()
        wait_until(lambda: get(metrics, "/health")[0] == 200)


def test_one_process_watches_and_the_supervisor_holds_no_store(tmp_path):
    for name in ("cur", "new", "tmp"):
        (tmp_path / "Maildir" / name).mkdir(parents=True)
    hamwise("learn", "--spam", "-", stdin=letter(1))
    with daemon("--maildir", tmp_path / "Maildir", "--spamd", address(), "--workers", 2) as d:

        def holds(pid, text):
            folder = f"/proc/{pid}/fd"
            return any(text in os.path.realpath(f"{folder}/{fd}") for fd in os.listdir(folder))

        wait_until(lambda: holds(*d.children("keeper"), "inotify"))
        assert not any(holds(pid, "inotify") for pid in [d.pid, *d.workers()])
        assert not holds(d.pid, "lessons")
        assert psutil.Process(d.pid).num_threads() == 1


def test_the_pages_refuse_strangers_and_survive_nonsense():
    metrics = address()
    settings = {"metrics": metrics, "milter": address()}
    with daemon(settings=settings) as d:
        for request in (b"", b"\xff\r\n\r\n", b"GET /" + b"x" * 20_000):
            with clients.connect(metrics) as connection:
                connection.sendall(request)
        assert get(metrics, "/health?full=1")[0] == 200
        d.reload(settings | {"allowed_networks": ["192.0.2.0/24"]})
        with pytest.raises(ConnectionError):
            get(metrics, "/metrics")
        assert "ERROR" not in d.log()


def test_only_recent_days_are_recent(tmp_path, monkeypatch):
    state, today = str(tmp_path), activity._today()
    for age in (7, 6, 0):
        monkeypatch.setattr(activity, "_today", lambda age=age: today - age)
        assert activity.add(state, {"ham": 1})
    assert [activity.recent(state, days)["ham"] for days in (1, 7, None)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("given", "label", "expected"),
    [("spam", "ham", 1), ("unsure", "spam", 1), ("unsure", "ham", 0), ("spam", "spam", 0)],
)
def test_a_correction_overrules_the_flag(tmp_path, given, label, expected):
    header = f"X-Hamwise: {given}; probability=0.7\n".encode()
    marks = map(verdicts.mark, [header + letter(1), letter(2) + header])
    activity.count_corrections(str(tmp_path), label, marks)
    assert activity.recent(str(tmp_path))[f"corrected to {label}"] == expected
