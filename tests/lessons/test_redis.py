"""Several hosts on one real Redis."""

import random
import re
import signal
import tempfile
import time
import traceback
from pathlib import Path
from urllib.parse import quote

import pytest
from msgspec import msgpack

from classifier import loading
from classifier.errors import SettingsError, UnavailableError
from classifier.lessons.opening import open_store
from classifier.scoring.scorer import Scorer
from milter.settings import Settings
from milter.teaching.teacher import Teacher
from tests.support.lessons import lesson, logs, mail
from tests.support.programs import ROOT, wait_until
from tests.support.redis import PASSWORD, redis_server


@pytest.fixture
def hosts(server, tmp_path):
    stores = [open_store(tmp_path / name, server.url, max_lessons_per_user=10) for name in "abc"]
    yield stores
    for store in stores:
        store.close()


def agreed(hosts):
    for host in hosts * 3:
        host.sync()
    assert all(logs(host) == logs(hosts[0]) and not host.waiting() for host in hosts)
    return logs(hosts[0])


def in_redis(server):
    return b"".join(server.ask("HVALS", "hamwise:changes"))


def test_hosts_agree_on_the_order_and_the_last_word_stands(hosts):
    a, b, c = hosts
    a.teach([lesson(1), lesson(2)])
    b.teach([lesson(3), lesson(1, "ham")])
    a.teach([lesson(4)])
    c.forget("", [lesson(2).identity])
    assert agreed(hosts) == {"": [lesson(3), lesson(1, "ham"), lesson(4)]}


def test_a_lesson_from_elsewhere_is_an_append_unless_it_is_late(hosts):
    a, b, c = hosts
    a.teach([lesson(1)])
    agreed(hosts)
    first = b.heads()[""]
    c.teach([lesson(2)])
    a.teach([lesson(3)])
    agreed([a, b])
    assert b.heads()[""] == (2, first.rewrites)
    agreed(hosts)
    assert b.heads()[""].rewrites != first.rewrites


def test_a_correction_wins_over_a_host_whose_clock_is_ahead(hosts, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: int((time.time() + 3600) * 1e9))
        hosts[0].teach([lesson(1)])
    agreed(hosts)
    hosts[1].teach([lesson(1, "ham")])
    assert agreed(hosts) == {"": [lesson(1, "ham")]}


def test_lessons_count_here_and_wait_while_redis_is_down(hosts, server):
    agreed(hosts)
    server.kill()
    hosts[0].teach([lesson(1)])
    with pytest.raises(UnavailableError):
        hosts[0].sync()
    assert (hosts[0].waiting(), logs(hosts[0])) == (2, {"": [lesson(1)]})  # and the key
    server.start()
    assert agreed(hosts) == {"": [lesson(1)]}


@pytest.mark.parametrize("loss", ["recent", "all", "hamwise:changes", "hamwise:feed"])
def test_what_redis_loses_is_put_back(hosts, server, loss):
    a, b, _ = hosts
    a.teach([lesson(1), lesson(2)])
    agreed([a, b])
    if loss == "recent":
        server.ask("SAVE")
    a.teach([lesson(3)])
    a.forget("", [lesson(1).identity])
    a.sync()
    assert a.waiting() == 0
    server.ask("DEL", loss) if ":" in loss else server.restart()
    b.teach([lesson(4)])
    b.sync()  # so the feed is past the lost place again before `a` looks
    assert agreed(hosts) == {"": [lesson(2), lesson(3), lesson(4)]}
    assert lesson(1).excerpt not in in_redis(server)


def test_erasing_reaches_redis_and_a_host_that_was_away(hosts, server):
    a, b, away = hosts
    a.teach([lesson(1, user="bob"), lesson(2)])
    agreed(hosts)
    away.teach([lesson(3, user="bob")])
    assert lesson(1).excerpt in in_redis(server)
    b.erase("bob")
    b.sync()
    assert lesson(1).excerpt not in in_redis(server)
    server.restart()
    away.sync()
    assert agreed(hosts) == {"": [lesson(2)]}
    assert lesson(1).excerpt not in in_redis(server)
    assert lesson(3).excerpt not in in_redis(server)


@pytest.mark.parametrize("seed", range(3))
def test_hosts_converge_after_any_history(hosts, server, seed):
    chance = random.Random(seed)
    for _ in range(120):
        host, roll = chance.choice(hosts), chance.random()
        one = lesson(chance.randrange(25), chance.choice(["ham", "spam"]), chance.choice("ab"))
        if roll < 0.6:
            host.teach([one])
        elif roll < 0.7:
            host.forget(one.user, [one.identity])
        elif roll < 0.71:
            host.erase(one.user)
        elif roll < 0.74:
            server.ask("FLUSHALL")
        else:
            host.sync()
    assert agreed(hosts)
    with hosts[0].database.reading() as db:
        (changes,) = db.execute("SELECT count(*) FROM changes").fetchone()
    assert server.ask("HLEN", "hamwise:changes") == changes + 1


def test_lessons_from_before_redis_or_taught_without_its_setting_are_shared(hosts, tmp_path):
    alone = open_store(tmp_path / "a")
    alone.teach([lesson(1), lesson(2)])
    assert agreed(hosts) == {"": [lesson(1), lesson(2)]}
    alone.forget("", [lesson(1).identity])
    assert agreed(hosts) == {"": [lesson(2)]}


def test_a_damaged_change_holds_up_no_other_but_a_later_format_does(hosts, server):
    hosts[0].teach([lesson(1)])
    hosts[0].sync()
    server.ask("HSET", "hamwise:changes", b"\x01" * 16, b"rubbish")
    assert agreed(hosts[:2]) == {"": [lesson(1)]}
    server.ask("HSET", "hamwise:changes", b"\x01" * 16, msgpack.encode([3, {}]))
    with pytest.raises(UnavailableError, match="later format"):
        hosts[2].sync()


def test_a_full_redis_keeps_lessons_waiting_and_mail_out_of_the_error(hosts, server):
    agreed(hosts)
    server.ask("CONFIG", "SET", "maxmemory", 1)
    hosts[0].teach([lesson(1, user="bob")])
    with pytest.raises(UnavailableError, match="maxmemory") as caught:
        hosts[0].sync()
    assert "bob" not in str(caught.value)
    server.ask("CONFIG", "SET", "maxmemory", 0)
    assert agreed(hosts) == {"bob": [lesson(1, user="bob")]}


def test_tls_checks_the_certificate_and_the_name(tmp_path):
    with redis_server(tmp_path / "redis", tls=True) as server:
        hosts = [open_store(tmp_path / name, server.url) for name in "ab"]
        hosts[0].teach([lesson(1)])
        assert agreed(hosts) == {"": [lesson(1)]}
        for url in server.url.partition("?")[0], server.url.replace("127.0.0.1", "localhost"):
            with pytest.raises(UnavailableError, match="CERTIFICATE_VERIFY_FAILED"):
                open_store(tmp_path / "c", url).ping()


@pytest.mark.parametrize(
    "url",
    [
        "redis://:wrong-s3cret@127.0.0.1:{port}",
        "redis://nobody:s3cret@127.0.0.1:{port}",
        "redis://127.0.0.1:{port}?password=s3cret",
        "redis://:s3cret@127.0.0.1:{port}?no_such_option=1",
        "redis://:s3cret@127.0.0.1:{port}/one",
        "redis://:[s3cret@127.0.0.1:{port}",
        f"redis://:{PASSWORD}@127.0.0.1:{{port}}",
    ],
)
def test_no_error_shows_the_password(server, tmp_path, url):
    with pytest.raises((UnavailableError, SettingsError)) as caught:
        open_store(tmp_path, url.format(port=server.port)).sync()
    assert "s3cret" not in "".join(traceback.format_exception(caught.value))


def test_a_redis_that_hangs_holds_up_no_local_lesson(server, tmp_path, monkeypatch):
    monkeypatch.setattr("classifier.lessons.exchange._PATIENCE", 1000)
    teachers = [
        Teacher(Settings(state=state, store=server.url), Scorer(loading.load("none"), state))
        for state in (str(tmp_path / "a"), str(tmp_path / "b"))
    ]

    def verdict(teacher):
        teacher.keep_up()
        return teacher.scorer.verdicts([mail(1)])[0]

    server.process.send_signal(signal.SIGSTOP)
    teachers[0].teach("", "spam", [mail(1)])
    assert [verdict(teacher).verdict for teacher in teachers] == ["spam", "ham"]
    server.process.send_signal(signal.SIGCONT)
    wait_until(lambda: verdict(teachers[0]) == verdict(teachers[1]))
    for teacher in teachers:
        teacher.close()


def test_the_documented_acl_and_a_unix_socket_suffice(tmp_path):
    with (
        tempfile.TemporaryDirectory() as short,
        redis_server(tmp_path / "redis", "--unixsocket", f"{short}/socket") as server,
    ):
        rules = re.search(r"`(~hamwise.*?)`", (ROOT / "docs/several-hosts.md").read_text())[1]
        server.ask("ACL", "SETUSER", "filter", "on", ">word", *rules.split())
        urls = (
            f"redis://filter:word@127.0.0.1:{server.port}/1",
            f"unix://filter:word@{short}/socket?db=1",
        )
        hosts = [open_store(tmp_path / url[0], url) for url in urls]
        hosts[0].teach([lesson(1), lesson(2)])
        agreed(hosts)
        hosts[1].forget("", [lesson(1).identity])
        hosts[1].ping()
        assert agreed(hosts) == {"": [lesson(2)]}


@pytest.mark.parametrize("refilled", [False, True])
def test_a_host_that_joins_keeps_what_was_erased_before_it_came(hosts, server, tmp_path, refilled):
    brought = [lesson(number) for number in range(5)]
    open_store(tmp_path / "c").teach(brought)
    hosts[0].teach([lesson(9)])
    hosts[0].erase("")
    agreed(hosts[:2])
    if refilled:
        server.ask("FLUSHALL")
    hosts[2].sync()
    assert agreed(hosts) == {"": brought}
    hosts[0].erase("")
    assert agreed(hosts) == {}


def test_what_a_joining_host_brings_reverses_no_later_correction(hosts, tmp_path):
    open_store(tmp_path / "c").teach([lesson(1)])
    hosts[0].teach([lesson(1, "ham")])
    assert agreed(hosts) == {"": [lesson(1, "ham")]}


def test_hosts_follow_a_failover(tmp_path):
    """The name, here a link to a socket, moves on while the old server stays up as a replica."""
    with (
        tempfile.TemporaryDirectory() as short,
        redis_server(tmp_path / "old", "--unixsocket", f"{short}/old") as old,
        redis_server(tmp_path / "new", "--unixsocket", f"{short}/new") as new,
    ):
        for one in old, new:
            one.ask("CONFIG", "SET", "masterauth", PASSWORD, "repl-diskless-sync-delay", 0)
        new.ask("REPLICAOF", "127.0.0.1", old.port)
        (name := Path(short, "primary")).symlink_to("old")
        url = f"unix://:{quote(PASSWORD, safe='')}@{name}"
        writer, reader = hosts = [open_store(tmp_path / host, url) for host in "ab"]
        writer.teach([lesson(1)])
        agreed(hosts)
        wait_until(lambda: new.ask("HLEN", "hamwise:changes") == old.ask("HLEN", "hamwise:changes"))
        new.ask("REPLICAOF", "NO", "ONE")
        old.ask("REPLICAOF", "127.0.0.1", new.port)
        with pytest.raises(UnavailableError, match="read only"):
            open_store(tmp_path / "doctor", url).ping()
        name.unlink()
        name.symlink_to("new")
        writer.teach([lesson(2)])
        for host in writer, reader:
            with pytest.raises(UnavailableError):
                host.sync()
        assert agreed(hosts) == {"": [lesson(1), lesson(2)]}
        assert lesson(2).excerpt in in_redis(new)
