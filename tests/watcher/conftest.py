import pytest

from milter.mailboxes.maildir import watcher
from milter.teaching import filing
from tests.support.maildirs import Maildir


@pytest.fixture
def box(tmp_path):
    return Maildir(tmp_path / "Maildir", ".Junk", ".Archive", ".Trash")


@pytest.fixture(autouse=True)
def quick_timers(monkeypatch):
    monkeypatch.setattr(watcher, "_TICK", 0.03)
    monkeypatch.setattr(watcher, "_START_SECONDS", 60)
    monkeypatch.setattr(filing, "QUIET_SECONDS", 0.2)


@pytest.fixture(autouse=True)
def no_faults(caplog):
    yield
    assert not [record for record in caplog.get_records("call") if record.exc_info]
