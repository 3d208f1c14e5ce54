import re
import subprocess
import sys

import pytest

from classifier import loading
from classifier.mail.message import read
from classifier.recipe import cleaning, examples, recipe
from tests.support.mail import message, write_corpus


@pytest.fixture
def small(tmp_path):
    """The shipped recipe, with made-up mail for its sources."""
    write_corpus(tmp_path / "mail", 30)
    text = recipe.SHIPPED.read_text().partition("[[sources]]")[0]
    text = re.sub("(?m)^boundary = .*", "boundary = 0", text)  # so few teach too little for more
    (tmp_path / "recipe.toml").write_text(
        f'{text}[[sources]]\nname = "a"\npaths = ["mail/all.index"]\n'
    )
    return tmp_path


def test_rebuilding_gives_the_same_bytes_and_a_model_that_works(small):
    for name in "ab":
        command = [sys.executable, "-m", "classifier.recipe", small, "--output", small / name]
        subprocess.run([*command, "--recipe", small / "recipe.toml"], check=True)
    assert (small / "a").read_bytes() == (small / "b").read_bytes()
    ham, spam = loading.load(small / "a").log_odds([message("ham", 99), message("spam", 99)])
    assert ham < 0 < spam


def test_near_duplicates_are_dropped(small):
    (small / "mail" / "spam0001.eml").write_bytes(message("spam", 0) + b"again\n")
    assert len(examples.gather(recipe.load(small / "recipe.toml"), small, small)) == 59


def test_what_marks_a_corpus_is_blanked():
    raw = (
        b"List-Id: <dev.lists.host.org>\n\nDear {{name}} redacted dev@lists.host.org hxxps://a[.]b"
    )
    greeting, address, link = cleaning.neutral(read(raw)).text.split()
    assert (greeting, link) == ("Dear", "https://a.b")
    assert re.fullmatch(r"[a-z]{6}@[a-z]{6}\.org", address)
    assert address not in cleaning.neutral(read(raw + b" again")).text


def test_the_shipped_model_is_small_and_holds_no_text():
    data = loading.SHIPPED.read_bytes()
    assert len(data) <= 8_000_000
    assert not re.search(rb"(?:[a-z]{2,} ){3}", data[1000:])
