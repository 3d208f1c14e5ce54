import pytest

from tests.support.hosted import hosted


@pytest.fixture
def box(tmp_path):
    with hosted(tmp_path) as made:
        yield made
