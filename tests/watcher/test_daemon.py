"""The real daemon, at the kernel's real limits."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from benchmarks import watcher_stream
from classifier.mail.identity import identity
from milter.mailboxes.maildir import events
from milter.settings import Settings
from milter.teaching.teacher import store_for
from tests.support.daemon import daemon
from tests.support.maildirs import Maildir, ham, spam, watching
from tests.support.programs import HAMWISE, need, wait_until


def in_namespace(prepare):
    """A command for `hamwise` with mounts and inotify limits of its own."""
    unshare = [need("unshare"), "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("user namespaces are not allowed")
    return [*unshare, f'{prepare} && exec "$@"', "sh", HAMWISE]


def labels(*raws, user=""):
    store = store_for(Settings())
    try:
        return [store.label_of(user, identity(raw)) for raw in raws]
    finally:
        store.close()


def test_moves_lost_in_an_overflow_are_found(box):
    missed, rescued = ham(), spam()
    with daemon("--maildir", box.path, "--model", "none") as d:
        box.put(missed)
        box.put(rescued)
        files = box.tagged(missed), box.tagged(rescued, ".Junk")
        (keeper,) = d.children("keeper")
        os.kill(keeper, signal.SIGSTOP)
        wait_until(lambda: psutil.Process(keeper).status() == psutil.STATUS_STOPPED)
        room = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())
        (box.path / "a").touch()
        for _ in range(room // 4 + 1):
            (box.path / "a").rename(box.path / "b").rename(box.path / "a")
        box.make(".Made meanwhile")
        box.move(files[0], ".Junk")
        file = box.move(files[1], ".Made meanwhile")
        os.kill(keeper, signal.SIGCONT)
        d.wait_for("overflowed")
        wait_until(lambda: labels(missed, rescued) == ["spam", "ham"])
        box.move(file, ".Junk")
        wait_until(lambda: labels(rescued) == ["spam"])


@pytest.mark.parametrize(("limit", "value"), [("watches", 3), ("instances", 0)])
def test_at_an_inotify_limit_it_names_the_sysctl_and_polls(tmp_path, limit, value):
    ann = Maildir(tmp_path / "mail/ann", ".Junk")
    command = in_namespace(f"echo {value} > /proc/sys/user/max_inotify_{limit}")
    with daemon("--maildir", tmp_path / "mail/*", "--model", "none", command=command) as d:
        d.wait_for(f"fs.inotify.max_user_{limit}")
        bob = Maildir(tmp_path / "mail/bob")
        ann.put(raw := ham(), ".Junk")
        bob.put(bad := spam())
        bob.tagged(bad, ".Junk")
        wait_until(lambda: labels(raw, user="ann") == ["spam"])


def test_a_full_disk_leaves_mail_as_it_is_until_there_is_room(tmp_path):
    command = in_namespace(f"mount -t tmpfs -o size=256k none {tmp_path}")
    settings = {"rescan_interval": 1}
    with daemon("--maildir", tmp_path / "Maildir", command=command, settings=settings) as d:
        box = Maildir(f"/proc/{d.pid}/root{tmp_path}/Maildir")
        file = box.put(raw := spam() + b"padding\n" * 20_000)
        d.wait_for("No space left on device")
        assert box.copies(raw) == [file] and file.read_bytes() == raw
        grow = ["mount", "--options-mode", "ignore", "-o", "remount,size=1m", tmp_path]
        enter = [need("nsenter"), "-t", str(d.pid), "--user", "--mount", "--preserve-credentials"]
        subprocess.run([*enter, *grow], check=True)
        box.tagged(raw, ".Junk")
        assert not list(box.path.glob("**/tmp/*"))


def test_threads_do_not_grow_with_users(tmp_path):
    boxes = [Maildir(tmp_path / f"user{n}", *(f".F{m}" for m in range(3))) for n in range(150)]
    before = psutil.Process().num_threads()
    with watching(tmp_path / "*"):
        boxes[-1].put(raw := ham())
        boxes[-1].tagged(raw)
        assert psutil.Process().num_threads() <= before + 3


def test_delivery_does_not_wait_for_a_bulk_move(box):
    files = [box.put(ham(), ".Archive", ":2,S") for _ in range(1000)]
    with watching(box) as w:
        teach, batches, waiting = w.teacher.teach, [], spam()

        def teaching(user, label, raws):
            batches.append((len(raws), bool(list(box.path.glob(".Junk/new/*")))))
            if len(batches) == 1:
                box.put(waiting)
            return teach(user, label, raws)

        w.teacher.teach = teaching
        for file in files:
            file.rename(box.path / ".Junk/cur" / file.name)
        wait_until(lambda: len(w.taught) >= len(files), timeout=90)
    assert len(w.taught) == len(set(w.taught)) == len(files)
    assert max(size for size, _ in batches) <= events.BATCH
    assert batches[-1][1], "the new message was not filed until all were learned"


def test_a_user_who_corrects_by_imap_ends_with_each_message_once_despite_kills():
    mail = [
        (("ham", ham()), ("spam", spam()), ("spam", ham()), ("ham", spam()))[n % 4]
        for n in range(80)
    ]
    result = watcher_stream.run(mail, kills=4, model="none")
    assert result.kills == 4
    assert result.faults == []
