import pytest

from hamwise.cli import main
from tests.support.lessons import configure
from tests.support.redis import redis_server


@pytest.fixture
def server(tmp_path):
    with redis_server(tmp_path / "redis") as running:
        yield running


@pytest.fixture(params=["sqlite", "redis"])
def url(request):
    return request.getfixturevalue("server").url if request.param == "redis" else ""


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("HAMWISE_STATE", str(tmp_path / "state"))
    monkeypatch.chdir(tmp_path)
    configure()
    return tmp_path / "state"


@pytest.fixture
def run(state, capsys):
    def run(*arguments, code=0):
        found = main(list(map(str, arguments)))
        output = capsys.readouterr()
        assert found == code, output.err
        return output.err if code else output.out

    return run
