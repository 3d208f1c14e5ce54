import pytest

from milter.filtering.screening import Screener
from milter.settings import Settings


@pytest.fixture
def screener_with():
    """Makes a screener on the blank model, for which all mail is ham but the GTUBE string."""

    def make(**settings):
        screener = Screener(Settings(**{"model": "none", **settings}))
        screener.seen = []
        screener.observers.append(screener.seen.append)
        return screener

    return make
