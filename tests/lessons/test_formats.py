"""The files in data/ were written by format 1. Never regenerate them: add new ones beside them."""

import io
import shutil
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import msgpack

from classifier.errors import DataError, StoreError
from classifier.lessons import transfer
from classifier.lessons.change import Change
from classifier.lessons.lesson import Lesson
from classifier.lessons.opening import open_store
from classifier.mail.message import read
from tests.support.lessons import lesson, logs, mail

DATA = Path(__file__).with_name("data")
PAGE = b"Content-Type: text/html\nSubject: =?utf-8?q?caf=C3=A9?=\n\n<a href=//example.org>Go</a>"


def parsed(text):
    lessons = []
    for one in transfer.parse("export", io.StringIO(text)):
        if isinstance(one, DataError):
            raise one
        lessons.append(one.lesson())
    return lessons


def exported(lessons):
    return b"".join(transfer.export(Change(b"", *one[:4]) for one in lessons)).decode()


def test_a_store_and_an_export_of_format_1_open(tmp_path):
    shutil.copy(DATA / "lessons-1.db", tmp_path / "lessons.db")
    store = open_store(tmp_path)
    (site,), (first, page) = logs(store).values()
    assert (site.label, site.message().subject) == ("spam", "Note 1")
    assert (first.user, first.label, page.message().subject) == ("bob", "ham", "café")
    assert page.message().links == [("//example.org", "Go")]
    assert parsed((DATA / "lessons-1.jsonl").read_text()) == [site, first, page]
    assert sum(store.teach([lesson(1), lesson(2, "ham", "bob"), lesson(3)])) == 1


@given(st.sampled_from([mail(1), PAGE, b""]), st.binary())
def test_an_excerpt_is_what_the_classifier_reads(start, rest):
    assert Lesson.of("", "ham", start + rest).message() == read(start + rest)


def test_text_that_utf_8_cannot_hold_is_learned():
    raw = b"Content-Type: text/plain; charset=utf-7\n\nhalf +2AA- a pair"
    assert Lesson.of("", "ham", raw).message().text.endswith("a pair")


def test_an_excerpt_is_a_stream_that_plain_zlib_opens():
    excerpt = Lesson.of("", "ham", b"Subject: noon\n\nShall we?").excerpt
    assert msgpack.decode(zlib.decompress(excerpt[1:]))["text"] == "Shall we?"


def test_excerpts_of_other_releases_may_lack_or_add_fields():
    excerpt = b"\x01" + zlib.compress(msgpack.encode({"text": "hello", "later": [1]}))
    assert Lesson("", b"", "ham", excerpt).message() == read(b"")._replace(text="hello")


@pytest.mark.parametrize(
    "excerpt",
    [
        b"",
        b"\x02" + lesson(1).excerpt[1:],
        lesson(1).excerpt[:-2],
        b"\x01" + zlib.compress(msgpack.encode({"text": 1})),
        b"\x01" + zlib.compress(msgpack.encode({"text": "a" * 20_000_000})),
    ],
    ids=["empty", "later", "cut", "type", "huge"],
)
def test_a_bad_excerpt_is_refused(excerpt):
    with pytest.raises(StoreError):
        Lesson("", b"", "ham", excerpt).message()


def test_an_export_may_be_saved_untidily_or_joined_to_another():
    lessons = [lesson(1), lesson(2, "ham", "é\n")]
    text = "\ufeff" + exported(lessons).replace("\n", "\r\n\r\n")
    assert parsed(text + text) == lessons * 2


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('{"count": 1}', "", "cut short"),
        ('"version": 2', '"version": 3', "later format"),
        ('"spam"', '"eggs"', "export:2: .*checksum"),
        ('"identity":"', '"identity":"00', "export:2: .*checksum"),
        ('"excerpt":"A', '"excerpt":"B', "export:2: .*damaged"),
        ('{"format"', 'Lessons\n{"format"', "export:1: "),
    ],
)
def test_a_bad_export_names_its_fault(old, new, cause):
    with pytest.raises(DataError, match=cause):
        parsed(exported([lesson(1)]).replace(old, new))
