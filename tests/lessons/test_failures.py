"""No acknowledged lesson is lost, and a damaged store is left as it is."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from classifier import loading
from classifier.errors import StoreError
from classifier.lessons.opening import open_store
from classifier.scoring.scorer import Scorer
from milter.settings import Settings
from milter.teaching.teacher import Teacher
from tests.support.lessons import lesson, logs
from tests.support.programs import ROOT, need, need_root

WRITER = """
import os, sys, time
from classifier.lessons.opening import open_store
from tests.support.lessons import lesson
store = open_store(*sys.argv[1:3])
for number in range(*map(int, sys.argv[3:])):
    store.teach([lesson(number, words=700)])
    os.write(1, b"%d\\n" % number)
    store.sync()
    time.sleep(0.001)
"""

ON_A_SMALL_DISK = """
import os, sys
from classifier import loading
from classifier.labels import HAM_SPAM
from classifier.models.model import Model
from classifier.errors import StoreError
from classifier.lessons.opening import open_store
from tests.support.lessons import lesson
store, taught = open_store(sys.argv[1]), []
try:
    for number in range(1000):
        store.teach([lesson(number, words=700)])
        taught.append(lesson(number, words=700))
except StoreError as error:
    print(error)
assert taught and list(store.lessons("")) == taught
os.remove(sys.argv[1] + "/ballast")
assert sum(store.teach([lesson(number, words=700)])) == 1
store.check()
"""


def writer(state, url, start, stop):
    command = [sys.executable, "-c", WRITER, state, url, str(start), str(stop)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT)


def test_kill_9_among_two_writers_loses_no_acknowledged_lesson(tmp_path, url):
    acknowledged = []
    for turn in range(4):
        writers = [writer(tmp_path / "a", url, n * 10**4, 10**6) for n in (2 * turn, 2 * turn + 1)]
        acknowledged += [one.stdout.readline() for one in writers for _ in range(3)]
        for one in writers:
            time.sleep(0.003 * turn)
            one.kill()
            acknowledged += one.communicate()[0].split()
    with closing(open_store(tmp_path / "a", url)) as store:
        store.check()
        store.sync()
    with closing(open_store(tmp_path / ("b" if url else "a"), url)) as store:
        store.sync()
        for number in map(int, acknowledged):
            assert store.label_of("", lesson(number, words=700).identity) == "spam"
        assert store.heads()[""].position == len(logs(store)[""])


def test_two_writers_of_the_same_lessons_leave_each_once(tmp_path):
    writers = [writer(tmp_path, "", 0, 40) for _ in range(2)]
    assert [len(one.communicate()[0].split()) for one in writers] == [40, 40]
    assert logs(open_store(tmp_path)) == {"": [lesson(n, words=700) for n in range(40)]}


def test_a_full_disk_refuses_the_lesson_and_keeps_the_rest(tmp_path):
    private_mounts = [need("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*private_mounts, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    script = 'mount -t tmpfs -o size=1m none "$0" && head -c 400k /dev/zero >"$0/ballast" && "$@"'
    command = ["sh", "-c", script, tmp_path, sys.executable, "-c", ON_A_SMALL_DISK, tmp_path]
    said = subprocess.run([*private_mounts, *command], cwd=ROOT, capture_output=True, text=True)
    assert said.returncode == 0, said.stderr
    assert "free space" in said.stdout


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 1000,
        lambda data: data[: len(data) // 2],
        lambda data: data[:-32768] + bytes(16384) + data[-16384:],
    ],
    ids=["overwritten", "cut", "one page"],
)
def test_a_damaged_store_is_reported_and_left_untouched(tmp_path, damage):
    open_store(tmp_path).teach(lesson(number, words=400) for number in range(50))
    teacher = Teacher(Settings(state=str(tmp_path)), Scorer(loading.load("none"), str(tmp_path)))
    path, store = tmp_path / "lessons.db", teacher.store
    path.write_bytes(damaged := damage(path.read_bytes()))
    for use in teacher.keep_up, store.check, lambda: store.teach([lesson(99)]):
        with pytest.raises(StoreError, match="is damaged"):
            use()
    assert path.read_bytes() == damaged
    path.rename(tmp_path / "aside")
    assert sum(store.teach([lesson(99)])) == 1


def test_a_later_format_is_refused(tmp_path):
    open_store(tmp_path).teach([lesson(1)])
    with closing(sqlite3.connect(tmp_path / "lessons.db")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(StoreError, match="upgrade"):
        open_store(tmp_path).teach([lesson(2)])


def test_root_follows_no_link_out_of_another_accounts_folder(tmp_path):
    need_root()
    (tmp_path / "roots").touch()
    (tmp_path / "lessons.db").symlink_to("roots")
    os.lchown(tmp_path / "lessons.db", 65534, 65534)
    with pytest.raises(StoreError, match="link"):
        open_store(tmp_path).teach([lesson(1)])
    assert (tmp_path / "roots").read_bytes() == b""
