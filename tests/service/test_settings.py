import pwd
import re
import subprocess
import sys
import tomllib
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.errors import SettingsError
from milter import settings
from milter.service.child import FIXED_AT_START
from milter.settings import Settings, schema
from milter.settings.addresses import parse_address
from milter.settings.file import checked
from milter.settings.schema import NAMES
from tests.support.programs import ROOT

NO_DEFAULT = {"state", "reject_above", "quarantine_above"}


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "hamwise.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return settings.load(str(tmp_path / "hamwise.toml"), **flags)

    return load


def test_the_reference_has_every_setting_with_its_default(load):
    page = (ROOT / "docs/settings.md").read_text()
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*?) \| (.*) \|$", page)
    assert sorted(key for key, _, _ in rows) == sorted(NAMES)
    lines = [f"{key} = {default.strip('`')}" for key, default, _ in rows if key not in NO_DEFAULT]
    assert load("\n".join(lines)) == Settings()
    assert {key for key, _, text in rows if "*Restart*" in text} == set(FIXED_AT_START)


def test_the_commented_file_has_every_setting_with_its_default(load):
    text = (ROOT / "config/hamwise.toml").read_text()
    assert load(text) == Settings()
    text = re.sub(r"(?m)^#(?=[^ #\n])", "", text)
    assert tomllib.loads(text).keys() == NAMES
    examples = {
        key: getattr(load(text), key) for key in (*NO_DEFAULT, "aliases", "imap", "blocklists")
    }
    assert load(text) == replace(Settings(), **examples)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("treshold = 0.9", "unknown setting 'treshold'; did you mean 'threshold'"),
        ("Max-Connections = 9", "did you mean 'max_connections'"),
        ("[hamwise]\nworkers = 2", r"remove the line \[hamwise\]"),
        ("threshold = 5", "threshold must be from 0.5 to 1, not 5"),
        ("threshold = nan", "threshold must be from"),
        ('threshold = "0,9"', "threshold must be a number"),
        ("threshold = 0,9", "line 1"),
        ("workers = true", "workers must be a whole number"),
        ("workers = 0", "workers must be from 1"),
        ('move_spam = "no"', "move_spam must be true or false"),
        ('on_error = "reject"', 'on_error must be one of "pass", "defer"'),
        ("socket_mode = 660", "socket_mode must be an octal mode"),
        ('milter = "inet:127.0.0.1:10027"', "milter must be PORT"),
        ('milter = "unix:/run/milter"', "milter must be PORT"),
        ("spamd = 70000", "spamd must be PORT"),
        ('relay = "127.0.0.1:10026"', "relay must be smtp://"),
        ('allowed_networks = ["example.org"]', "allowed_networks must hold networks"),
        ('subject_tag = "a\\nBcc: b"', "subject_tag must be one line"),
        ("maildir = [1]", "maildir must be a list of texts"),
        ('[aliases]\nrelay = "smtp://localhost:25"', "aliases must come after .* relay"),
        ("[aliases]\nworkers = 2", "aliases .* after all other settings"),
        ("workers = 2".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_value_is_refused_by_name(load, line, cause):
    with pytest.raises(SettingsError, match=f"hamwise.toml.*{cause}"):
        load(line)


def test_an_error_never_shows_the_password(load):
    with pytest.raises(SettingsError, match="store must be") as caught:
        load('store = "http://:secret@localhost"')
    assert "secret" not in str(caught.value)


def test_a_file_from_windows_gives_the_same_settings(load):
    text = 'workers = 2\nmilter = 10027\nlocal_domains = "example.org"\n'
    expected = Settings(workers=2, milter="10027", local_domains=("example.org",))
    assert load("\ufeff" + text.replace("\n", "\r\n")) == load(text) == expected


def test_flags_win_and_are_checked_too(load):
    assert load("workers = 2\nthreshold = 0.8", workers=3, threshold=None).workers == 3
    with pytest.raises(SettingsError, match=r"^workers must be"):
        load("", workers=1000)


def test_paths_do_not_depend_on_where_a_command_starts(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")
    found = load('state = "lessons"\nmodel = "none"\nmaildir = "~/Maildir"\nspamd = "./socket"')
    assert (found.state, found.model) == (str(tmp_path / "lessons"), "none")
    assert (found.maildir, found.spamd) == (("/home/user/Maildir",), f"{tmp_path}/./socket")


def test_a_maildir_relay_with_a_bare_name_starts_from_the_file(load, tmp_path):
    assert load('relay = "Maildir"').relay == str(tmp_path / "Maildir")
    assert load('relay = "lmtp:///run/lmtp"').relay == "lmtp:///run/lmtp"


def test_a_path_in_the_environment_may_start_with_a_tilde(monkeypatch):
    monkeypatch.setenv("HOME", "/home/user")
    monkeypatch.setenv("HAMWISE_STATE", "~/state")
    monkeypatch.setenv("HAMWISE_CONFIG", "~/hamwise.toml")
    assert Settings().state == "/home/user/state"
    assert str(settings.find()) == "/home/user/hamwise.toml"


def test_an_account_with_no_home_uses_nothing_in_the_working_folder(tmp_path, monkeypatch):
    for name in ("HOME", "HAMWISE_CONFIG", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", lambda uid: {}[uid])
    monkeypatch.chdir(tmp_path)
    stray = tmp_path / "~/.config/hamwise/hamwise.toml"
    stray.parent.mkdir(parents=True)
    stray.touch()
    assert Settings().state == schema.SYSTEM_STATE
    assert str(settings.find()) in ("None", "/etc/hamwise/hamwise.toml")


def test_a_missing_file_that_was_asked_for_is_an_error(tmp_path):
    with pytest.raises(SettingsError, match="No such file"):
        settings.load(str(tmp_path / "missing.toml"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("783", ("127.0.0.1", 783)),
        (":783", ("127.0.0.1", 783)),
        ("0.0.0.0:783", ("0.0.0.0", 783)),
        ("[::1]:783", ("::1", 783)),
        ("/run/a:b", "/run/a:b"),
    ],
)
def test_addresses(text, expected):
    assert parse_address(text) == expected


SCALARS = st.booleans() | st.integers() | st.floats() | st.text() | st.dates()


@given(
    st.sampled_from(sorted(NAMES)),
    SCALARS | st.lists(SCALARS) | st.dictionaries(st.text(), SCALARS),
)
def test_any_value_is_taken_or_refused_by_name(key, value):
    try:
        assert checked({key: value}, ROOT).keys() == {key}
    except SettingsError as error:
        assert str(error).startswith(f"{key} must")


def test_loading_a_file_stays_light():
    code = "import sys, milter.settings as s; s.load(workers=2); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "tomllib" in modules
    assert not {"asyncio", "logging", "msgspec", "numpy", "socket"} & set(modules)
