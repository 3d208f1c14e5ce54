import os
import shutil
import signal
import socket
import stat
import sys

import psutil
import pytest

from milter.servers.access import allowed
from milter.settings import Settings
from tests.support import clients
from tests.support.daemon import daemon
from tests.support.doors import SPAM
from tests.support.programs import free_port, hamwise, wait_until
from tests.support.service import address, flat_model, letter, metric, score


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def refuses(where):
    try:
        clients.connect(where).close()
    except ConnectionRefusedError:
        return True
    except ConnectionResetError:
        pass
    return False


def test_one_daemon_serves_every_door_and_gtube_is_spam_at_each(tmp_path):
    doors = {door: address() for door in ("smtp", "lmtp", "milter", "spamd")}
    watched = tmp_path / "watched"
    for name in ("cur", "new", "tmp"):
        (watched / name).mkdir(parents=True)
    settings = {**doors, "relay": tmp_path / "relayed", "workers": 2}
    with daemon("--maildir", watched, "--no-move-spam", settings=settings) as d:
        for door in ("smtp", "lmtp"):
            with clients.Smtp(doors[door], lmtp=door == "lmtp") as client:
                assert client.send(clients.crlf(SPAM))[0].startswith(b"250")
        with clients.Milter(doors["milter"]) as client:
            copies = [client.send(SPAM).added]
        copies.append(clients.spamd(doors["spamd"], "PROCESS", SPAM).body)
        (watched / "tmp" / "1.M1.host").write_bytes(SPAM)
        (watched / "tmp" / "1.M1.host").rename(watched / "new" / "1.M1.host")
        d.wait_for("door=watcher")
        wait_until(lambda: not (watched / "new" / "1.M1.host").exists())
    copies += [path.read_bytes() for path in tmp_path.glob("*/new/*")]
    assert [b"X-Spam-Flag: YES" in copy for copy in copies] == [True] * 5


def test_workers_share_the_listener_and_one_mapped_model(tmp_path):
    milter, model = address(), flat_model(tmp_path / "model", 1)
    with daemon("--milter", milter, "--workers", 2, "--model", model) as d:
        for paused in d.workers():
            os.kill(paused, signal.SIGSTOP)
            assert score(milter, letter(1)) == pytest.approx(0.731, abs=0.001)
            os.kill(paused, signal.SIGCONT)
        for pid in d.workers():
            assert f"hamwise[{pid}] INFO door=milter" in d.log()

        def mapped():
            maps = (m for pid in d.workers() for m in psutil.Process(pid).memory_maps())
            return [m.path for m in maps if "/model-copies/" in m.path and not m.anonymous]

        first, second = mapped()
        assert first == second
        flat_model(tmp_path / "model", 2)
        wait_until(
            lambda: (
                first not in (now := mapped()) and now == [now[0]] * 2 and "deleted" not in now[0]
            )
        )


def test_writing_over_the_model_in_place_harms_no_message(tmp_path):
    milter, path = address(), tmp_path / "model"
    with daemon("--milter", milter, "--model", flat_model(path, 1)) as d:
        before = score(milter, letter(1))
        path.write_bytes(b"half a download")
        assert score(milter, letter(1)) == before
        d.wait_for(f"kept the old model: model: {path} is not a hamwise model")
        assert score(milter, letter(1)) == before
        shutil.copy(flat_model(tmp_path / "other", -1), path)
        wait_until(lambda: score(milter, letter(1)) < 0.5)
        assert "replacing it" not in d.log()


def test_dead_children_are_replaced_and_counts_survive():
    milter, metrics = address(), address()
    with daemon("--milter", milter, "--metrics", metrics) as d:
        score(milter, letter(1))
        dead = d.workers() + d.children("keeper")
        for pid in dead:
            os.kill(pid, signal.SIGKILL)
        d.wait_for("replacing it", 2)
        score(milter, letter(2))  # it waits in the listener's queue meanwhile
        wait_until(lambda: len({*d.workers(), *d.children("keeper")} - {*dead}) == 2)
        assert metric(metrics, "verdicts_total") == 2
        assert metric(metrics, "restarts_total") == 2


def test_a_hung_worker_is_replaced():
    impatient = (
        "import sys, hamwise.cli, milter.service.supervisor as supervisor;"
        "supervisor.HUNG_SECONDS = 2; sys.exit(hamwise.cli.main())"
    )
    milter, environment = address(), os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    with daemon(
        "--milter", milter, command=[sys.executable, "-c", impatient], env=environment
    ) as d:
        [worker] = d.workers()
        os.kill(worker, signal.SIGSTOP)
        assert score(milter, SPAM) > 0.99
        assert f"worker {worker} has hung" in d.log()


def test_sighup_takes_new_settings_and_model_on_an_open_connection(tmp_path):
    milter = address()
    low, high = flat_model(tmp_path / "low", -1), flat_model(tmp_path / "high", 1)
    settings = {"milter": milter, "model": low, "spamd": address(), "workers": 2}
    with daemon(settings=settings) as d, clients.Milter(milter) as client:
        assert b"X-Hamwise: ham" in client.send(letter(1)).added
        *start, end = clients.milter_events(letter(2))
        client.write(start)
        d.reload(settings | {"model": high, "threshold": 0.7, "milter": address()})
        client.write([end])
        assert b"X-Hamwise: spam" in client.reply().added
        assert "a change to milter needs a restart" in d.log()

        (tmp_path / "bad").write_text("not a model")
        faults = [{"threshold": 7}, {"model": tmp_path / "bad"}, {"maildir": tmp_path / "**"}]
        for number, bad in enumerate(faults, 1):
            d.configure(settings | bad)
            d.process.send_signal(signal.SIGHUP)
            d.wait_for("kept the old settings", number)
            assert b"X-Hamwise: spam" in client.send(letter(3)).added

        for pid in d.workers():
            os.kill(pid, signal.SIGKILL)
        d.wait_for("replacing it", 2)
        assert score(milter, letter(4)) > 0.7


def test_a_reload_to_a_relay_that_cannot_be_used_is_refused(tmp_path):
    smtp = address()
    with daemon(settings={"smtp": smtp, "relay": tmp_path / "mail"}) as d:
        d.configure({"smtp": smtp, "relay": d.config / "mail"})
        d.process.send_signal(signal.SIGHUP)
        d.wait_for("kept the old settings and model: relay")
        with clients.Smtp(smtp) as client:
            assert client.send(clients.crlf(letter(1)))[0].startswith(b"250")
    assert len(list(tmp_path.glob("mail/new/*"))) == 1


def test_sigterm_finishes_the_mail_in_flight(tmp_path):
    milter, smtp = str(tmp_path / "milter"), address()
    with (
        daemon("--milter", milter, "--smtp", smtp, "--relay", tmp_path / "mail") as d,
        clients.Milter(milter) as mta,
        clients.Milter(milter) as idle,
        clients.Smtp(smtp) as sender,
    ):
        *start, end = clients.milter_events(SPAM)
        mta.write(start)
        for line in ("MAIL FROM:<a@example.org>", "RCPT TO:<b@example.org>", "DATA"):
            sender.command(line)
        sender.socket.sendall(b"Subject: half\r\n")
        d.process.terminate()
        assert idle.file.read() == b""
        wait_until(lambda: refuses(smtp))
        mta.write([end])
        assert b"X-Spam-Flag: YES" in mta.reply().added
        assert sender.command("\r\nthe rest\r\n.").startswith(b"250")
        assert d.process.wait(30) == 0
    assert len(list(tmp_path.glob("mail/new/*"))) == 1
    assert not os.path.exists(milter)


def test_a_stalled_client_cannot_hold_up_the_stop():
    milter = address()
    with daemon(settings={"milter": milter, "shutdown_timeout": 0.2}) as d:
        with clients.Milter(milter) as mta:
            mta.write(clients.milter_events(SPAM)[:-1])
            assert d.stop() == 0
        assert "shutdown_timeout has passed" in d.log()


def test_children_end_with_a_killed_supervisor_and_its_socket_is_reused(tmp_path):
    path = tmp_path / "spamd"
    with daemon("--spamd", path) as d:
        assert stat.S_IMODE(path.stat().st_mode) == 0o660
        children = psutil.Process(d.pid).children()
        d.process.kill()
        wait_until(lambda: all(map(ended, children)))
    with daemon("--spamd", path):
        assert b"spamd: cannot listen" in hamwise("serve", "--spamd", path, code=78).stderr
        assert clients.spamd(str(path), "PING").code == 0


def test_a_bare_port_is_loopback_and_unused_doors_are_not_imported():
    milter, spamd = free_port(), free_port()
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    with daemon("--milter", milter, "--spamd", f":{spamd}", env=environment) as d:
        score(f"127.0.0.1:{milter}", letter(1))
        sockets = psutil.Process(d.pid).net_connections()
        assert {s.laddr for s in sockets} == {("127.0.0.1", milter), ("127.0.0.1", spamd)}
        for unused in ("aiosmtpd", "watchdog", "prometheus_client", "scipy", "rich", "redis"):
            assert f" {unused}\n" not in d.log()
        assert " uvloop\n" in d.log()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "nothing to serve"),
        (["--milter", "nowhere"], "milter must be PORT"),
        (["--milter", "{taken}"], "milter: cannot listen"),
        (["--spamd", "{tmp}/no/socket"], "spamd: cannot listen"),
        (["--spamd", "{tmp}/file"], "file: it exists and is not a socket"),
        (["--lmtp", "{tmp}/door", "--relay", "lmtp://{tmp}/door"], "own lmtp door"),
        (["--smtp", "0", "--workers", "2"], "relay"),
        (["--lmtp", "0", "--relay", "http://127.0.0.1"], "relay"),
        (["--milter", "0", "--model", "{tmp}/file"], "model: "),
        (["--milter", "0", "--state", "{tmp}/file"], "state: "),
        (["--maildir", "{tmp}/**"], "maildir"),
    ],
)
def test_a_fault_at_start_is_one_line_that_names_the_setting(tmp_path, arguments, cause):
    (tmp_path / "file").write_text("kept")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        words = [word.format(tmp=tmp_path, taken=taken.getsockname()[1]) for word in arguments]
        stderr = hamwise("serve", *words, code=os.EX_CONFIG, timeout=60).stderr.decode()
    [line] = [line for line in stderr.splitlines() if " INFO " not in line]
    assert line.startswith("hamwise: ")
    assert cause in line
    assert (tmp_path / "file").read_text() == "kept"


@pytest.mark.parametrize(
    ("peer", "expected"),
    [
        (("127.0.0.9", 1), True),
        (("::1", 1, 0, 0), True),
        (("::ffff:127.0.0.1", 1, 0, 0), True),
        (("192.0.2.1", 1), False),
        (("::ffff:192.0.2.1", 1, 0, 0), False),
        (("fe80::1%eth0", 1, 0, 2), False),
        ("", True),
        (None, False),
    ],
)
def test_only_loopback_and_unix_sockets_are_allowed_by_default(peer, expected):
    assert allowed(peer, Settings()) is expected
