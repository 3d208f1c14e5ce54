import os

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test sees the settings or lessons of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    (home / "hamwise.toml").touch()
    monkeypatch.setenv("HAMWISE_CONFIG", str(home / "hamwise.toml"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home))
    monkeypatch.delenv("HAMWISE_STATE", raising=False)
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skip fails in CI: {report.longrepr}"
    return report
