import pytest

from tests.web.serving import serving


@pytest.fixture
def web(tmp_path):
    with serving(tmp_path) as served:
        yield served
