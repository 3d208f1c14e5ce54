import os
import pwd
import re
import shutil
import signal
import socket
import subprocess
from configparser import ConfigParser
from pathlib import Path

import pytest

from milter import settings
from milter.settings import schema
from tests.support import clients
from tests.support.daemon import daemon
from tests.support.doors import SPAM
from tests.support.programs import HAMWISE, ROOT, need, wait_until
from tests.support.service import NOBODY, address, score, unprivileged

UNITS = ROOT / "systemd"
DROP_INS = sorted(path.name for path in UNITS.glob("*.conf"))


def installed(folder, drop_in=None):
    """The system units, with the command where it is here."""
    for path in UNITS.glob("hamwise*.s[eo]*"):
        (folder / path.name).write_text(
            path.read_text().replace("/opt/hamwise/bin/hamwise", HAMWISE)
        )
    if drop_in:
        (folder / "hamwise.service.d").mkdir()
        shutil.copy(UNITS / drop_in, folder / "hamwise.service.d")
    return sorted(path for path in folder.iterdir() if path.is_file())


def analyze(*arguments, **options):
    command = [need("systemd-analyze"), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def activated(listeners, command, environment=()):
    """The arguments of `daemon` that start it as systemd would, at the first connection."""
    words = [need("systemd-socket-activate"), f"--fdname={':'.join(listeners.values())}"]
    words += [f"--listen={where}" for where in listeners]
    words += [f"--setenv={name}" for name in environment]
    return {"command": [*words, *command], "ready": False}


@pytest.mark.parametrize("drop_in", [None, *DROP_INS])
def test_the_system_units_verify_clean(tmp_path, drop_in):
    assert analyze("verify", *installed(tmp_path, drop_in)) == ""


@pytest.mark.parametrize("drop_in", [None, *DROP_INS])
def test_the_exposure_is_at_most_2(tmp_path, drop_in):
    installed(tmp_path, drop_in)
    report = analyze("security", "--offline=true", tmp_path / "hamwise.service")
    assert float(re.search(r"exposure level for hamwise.service: ([\d.]+)", report)[1]) <= 2.0


def test_the_user_unit_verifies_clean(tmp_path):
    (tmp_path / ".local/bin").mkdir(parents=True)
    (tmp_path / ".local/bin/hamwise").symlink_to(HAMWISE)
    environment = os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    assert analyze("--user", "verify", UNITS / "user/hamwise.service", env=environment) == ""


def test_each_door_has_a_socket_on_loopback_where_the_snippets_expect_it():
    snippets = "".join(p.read_text() for p in (ROOT / "config").glob("*/*") if p.is_file())
    for door in schema.LISTENERS:
        text = (UNITS / f"hamwise-{door}.socket").read_text()
        assert f"FileDescriptorName={door}\n" in text
        for where in re.findall(r"ListenStream=(.*)", text):
            assert where.startswith(("127.0.0.1:", "/run/hamwise/"))
            assert door == "metrics" or where in snippets or where.replace(":", " ") in snippets


def test_root_finds_the_state_of_the_service_by_default(tmp_path, monkeypatch):
    unit = ConfigParser(strict=False, interpolation=None)
    unit.read(UNITS / "hamwise.service")
    assert f"/var/lib/{unit['Service']['StateDirectory']}" == schema.SYSTEM_STATE
    monkeypatch.delenv("XDG_STATE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(schema, "SYSTEM_STATE", str(tmp_path / "system"))
    assert settings.load().state == str(tmp_path / ".local/state/hamwise")
    (tmp_path / "system").mkdir()
    assert settings.load(str(ROOT / "config/hamwise.toml")).state == str(tmp_path / "system")


def test_an_unprivileged_daemon_is_activated_and_sends_its_notices(open_folder):
    (open_folder / "state").mkdir()
    shutil.chown(open_folder / "state", NOBODY.pw_uid)
    milter, spamd, local = address(), address(), str(open_folder / "state" / "spamd.sock")
    options = unprivileged(open_folder)
    options["env"] |= {
        "NOTIFY_SOCKET": str(open_folder / "notify"),
        "WATCHDOG_USEC": "300000",
        "STATE_DIRECTORY": str(open_folder / "state"),
    }
    listeners = {milter: "milter", spamd: "spamd", local: "spamd"}
    options |= activated(listeners, options["command"], options["env"])
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(open_folder / "notify"))
        (open_folder / "notify").chmod(0o666)
        systemd.settimeout(60)

        def expect(notice):
            while not (heard := systemd.recv(4096).decode()).startswith(notice):
                assert heard == "WATCHDOG=1"
            return heard

        with daemon(**options) as d:
            wait_until(lambda: d.log().count("Listening on") == 3)
            with clients.connect(milter):
                assert f"STATUS=milter on {milter}, spamd on {spamd}" in expect("READY=1")
            assert score(milter, SPAM) > 0.99
            for where in (spamd, local):
                assert clients.spamd(where, "CHECK", SPAM).headers["Spam"].startswith("True")
            for _ in range(15):  # more than the socket holds, so the last ones are new
                expect("WATCHDOG=1")
            d.process.send_signal(signal.SIGHUP)
            expect("RELOADING=1\nMONOTONIC_USEC=")
            expect("READY=1")
            d.process.terminate()
            expect("STOPPING=1")
            assert d.process.wait(30) == 0
    assert os.path.exists(local)  # it is systemd's


@pytest.mark.parametrize("configured", [True, False])
def test_a_socket_with_another_name_is_matched_by_its_address(configured):
    milter = address()
    options = activated({milter: "other"}, [HAMWISE], ["HAMWISE_CONFIG", "XDG_STATE_HOME"])
    with daemon(*["--milter", milter] * configured, **options) as d:
        d.wait_for("Listening on")
        if configured:
            assert score(milter, SPAM) > 0.99
        else:
            clients.connect(milter).close()
            assert d.process.wait(30) == os.EX_CONFIG
            assert "FileDescriptorName" in d.log()


def test_only_the_keeper_can_use_the_capabilities_of_the_drop_in(open_folder):
    granted = re.search(r"AmbientCapabilities=(.*)", (UNITS / "home-mail.conf").read_text())[1]
    capabilities = ",".join(f"+{name.removeprefix('CAP_').lower()}" for name in granted.split())
    maildir, owner = open_folder / "Maildir", pwd.getpwnam("daemon")
    options = unprivileged(open_folder)
    for name in ("state", "Maildir", "Maildir/new", "Maildir/cur", "Maildir/tmp"):
        (open_folder / name).mkdir(0o700)
    (maildir / "new" / "1.M1.host").write_bytes(SPAM)
    for path in (maildir, *maildir.rglob("*")):
        os.chown(path, owner.pw_uid, owner.pw_gid)
    shutil.chown(open_folder / "state", NOBODY.pw_uid)
    become = [need("setpriv"), f"--reuid={options.pop('user')}", f"--regid={options.pop('group')}"]
    become += ["--clear-groups", f"--inh-caps={capabilities}", f"--ambient-caps={capabilities}"]
    if subprocess.run([*become, "true"], capture_output=True).returncode:
        # A container may lack CAP_LEASE, which the watcher can do without.
        become = [word.replace(",+lease", "") for word in become]
    options["command"] = become + options["command"]
    settings = {"state": open_folder / "state", "maildir": maildir, "milter": address()}
    with daemon(settings=settings, **options) as d:
        [filed] = wait_until(lambda: list(maildir.glob(".Junk/new/*")))
        assert filed.stat().st_uid == owner.pw_uid
        status = Path(f"/proc/{d.workers()[0]}/status").read_text()
        assert re.findall(r"Cap(?:Prm|Eff|Amb):\s*(\w+)", status) == ["0" * 16] * 3
