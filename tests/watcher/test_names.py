import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.corpus.names import keyword_letters, parse

NAMES = st.lists(st.sampled_from([*",:;!=.aST2", "U=", "S=", ":2,", "FMD5="])).map("".join)


@given(NAMES | st.text())
def test_any_name_parses_and_is_written_back(text):
    assert str(parse(text)) == text


@given(NAMES)
def test_new_sizes_and_keywords_keep_the_standard_flags(text):
    name = parse(text)
    changed = parse(str(name.with_sizes(("S=1", "W=2")).with_keywords({})))
    assert (changed.read, changed.deleted, changed.synced) == (name.read, name.deleted, name.synced)
    assert changed.sizes == ("S=1", "W=2")


@pytest.mark.parametrize(
    ("text", "stem", "flags", "synced"),
    [
        ("1.M2.host,S=5,W=6:2,FS", "1.M2.host,S=5,W=6", "FS", False),
        ("1.2_3.host,U=7", "1.2_3.host", "", True),
        ("1.2_3.host,U=7;2,T", "1.2_3.host", "T", True),
        ("1_0.2.host,U=7,FMD5=7e33:2,", "1_0.2.host", "", True),
        ("1.host:2,R,XS", "1.host", "R", False),
        ("1.host:1,S", "1.host", "", False),
    ],
)
def test_parts_of_a_name(text, stem, flags, synced):
    name = parse(text)
    assert (name.stem, name.flags, name.synced) == (stem, flags, synced)


def test_keywords_are_translated_or_dropped():
    letters = keyword_letters(b"0 Work\n1 $Label1\n2 Own\n", b"0 $label1\n25 work\n26 Own\n")
    assert str(parse("1.host:2,Fabc").with_keywords(letters)) == "1.host:2,Faz"
