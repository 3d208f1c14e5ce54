"""Whatever a sender repeats, and wherever, the time to handle it grows no faster than its size.

Two sizes are compared in CPU time, so the speed of the machine does not matter.
"""

import random
import re
import time

import pytest

from classifier.features.extract import extract
from classifier.features.groups import ALL
from classifier.mail import verdicts
from classifier.mail.identity import identity
from classifier.mail.message import read
from milter.filtering.tagging import tag
from tests.fuzz.invariants import OURS
from tests.fuzz.words import CSS_WORDS, HEAD_WORDS, HTML_WORDS, LINE_WORDS, MIME_WORDS

SMALL, TIMES = 4000, 16  # bytes, and how many times larger the other is
ALLOWED = 4 * TIMES  # quadratic work takes TIMES * TIMES as long

MARKS = [bytes([mark]) for mark in b"aA0 \t\n\"'<>=&;:.,-_/\\(){}[]@*?#%!"]
HTML = b"Content-Type: text/html\n\n"
HEADER = MARKS + HEAD_WORDS + MIME_WORDS
PLACES = {
    "anywhere": (b"", b"", HEADER + LINE_WORDS),
    "from": (b"To: a@b.org\nFrom: ", b"\n\nx", HEADER),
    "subject": (b"List-Post: <mailto:a@b.org>\nSubject: ", b"\n\nx", HEADER),
    "content type": (b"Content-Type: multipart/mixed; ", b"\n\nx", HEADER),
    "parts": (b"Content-Type: multipart/mixed; boundary=b\n\n--b\n", b"", HEADER + LINE_WORDS),
    "base64": (b"Content-Transfer-Encoding: base64\n\n", b"", MARKS),
    "text": (b"List-Post: <mailto:a@b.org>\n\n", b"", MARKS + MIME_WORDS + HTML_WORDS),
    "html": (HTML, b"", MARKS + HTML_WORDS),
    "tag": (HTML + b"<a", b" display:none", MARKS + HTML_WORDS),
    "attributes": (HTML + b"<a ", b">x", MARKS + HTML_WORDS),
    "style": (HTML + b'<p style="', b'">x', MARKS + CSS_WORDS),
    "sheet": (HTML + b"<style>", b"{display:none}</style><p class=a>x", MARKS + CSS_WORDS),
    "comment": (HTML + b"<!--[if mso]>", b"", MARKS + HTML_WORDS),
    "invitation": (b"Content-Type: text/calendar\n\n\nSUMMARY", b"", [*MARKS, b"\nURL;", b"\\n"]),
}


def handle(raw):
    extract([read(raw)], ALL)
    identity(raw)
    verdicts.mark(tag(raw, OURS))


def seconds(work, raw):
    started = time.process_time()
    work(raw)
    return time.process_time() - started


def is_linear(work, before, unit, after):
    """Noise can make one try look bad, but not five."""
    small, large = (before + unit * (n * SMALL // len(unit)) + after for n in (1, TIMES))
    return any(seconds(work, large) < ALLOWED * seconds(work, small) for _ in range(5))


@pytest.mark.parametrize("place", PLACES)
def test_time_grows_with_size(place):
    before, after, words = PLACES[place]
    chance = random.Random(place)
    for unit in [b"a", b" ", *[b"".join(chance.choices(words, k=1 + n % 3)) for n in range(30)]]:
        opening = before + b"".join(chance.choices(words, k=chance.randrange(2)))
        assert is_linear(handle, opening, unit, after), (opening, unit)


def test_the_measure_finds_quadratic_work():
    quadratic = re.compile(rb"<[^>]*+>").search
    assert not is_linear(quadratic, b"", b"<aaa", b"")
