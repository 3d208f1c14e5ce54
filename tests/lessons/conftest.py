import pytest

from tests.support.redis import redis_server


@pytest.fixture
def server(tmp_path):
    with redis_server(tmp_path / "redis") as running:
        yield running


@pytest.fixture(params=["sqlite", "redis"])
def url(request):
    return request.getfixturevalue("server").url if request.param == "redis" else ""
