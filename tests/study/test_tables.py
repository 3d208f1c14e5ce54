import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.corpus.tables import Layout, lines, rows
from classifier.errors import DataError, HamwiseError, UsageError

CLEAN = [
    ("ham", "See you at six, by the gate"),
    ("spam", 'You won; reply "YES" now'),
    ("ham", "Bring the keys"),
    ("spam", "Cheap loans | no checks"),
    ("ham", "Running late"),
    ("ham", "Lunch at noon then"),
]


def saved(table, delimiter=",", **style):
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, **{"lineterminator": "\n", **style}).writerows(table)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(text, **layout):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return [(one.label, one.data[1:].decode()) for one in rows(str(path), Layout(**layout))]

    return read


HEADED = [("label", "text"), *CLEAN]
AS_PEOPLE_SAVE_IT = {
    "plain": saved(HEADED),
    "no header": saved(CLEAN),
    "unusual names": saved([("kind", "words"), *CLEAN]),
    "semicolons": saved(HEADED, ";"),
    "tabs": saved(HEADED, "\t"),
    "bars": saved(HEADED, "|"),
    "all quoted": saved(HEADED, quoting=csv.QUOTE_ALL),
    "windows": "\ufeff" + saved(HEADED, lineterminator="\r\n"),
    "old mac": saved(HEADED, lineterminator="\r"),
    "title": "Messages, spring\n\n" + saved(HEADED),
    "empty rows": saved(HEADED).replace("\n", "\n,\n\n"),
    "footer": saved(HEADED) + "6 rows\n",
    "header again": saved(HEADED[:3] + HEADED[:1] + HEADED[3:]),
    "case": saved([(" LABEL", "Text "), *CLEAN]).replace("spam", "Spam"),
    "swapped": saved([row[::-1] for row in HEADED]),
    "row numbers": saved([(at or "", *row) for at, row in enumerate(HEADED)]),
    "spare columns": saved([(*row, "", "") for row in HEADED]),
    "unquoted": "".join(f"{label},{text}\n" for label, text in HEADED),
    "unquoted, no header": "".join(f"{label},{text}\n" for label, text in CLEAN),
    "typed": "".join('{}, "{}"\n'.format(a, b.replace('"', '""')) for a, b in HEADED),
    "yes or no": saved([("is_spam", "text"), *((int(a == "spam"), b) for a, b in CLEAN)]),
}


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_every_form_gives_the_clean_rows(read, form):
    assert read(AS_PEOPLE_SAVE_IT[form]) == CLEAN


def test_a_stray_quote_in_tsv_swallows_no_rows(read):
    table = [("ham", '"Hello there'), ("spam", "win now"), ("ham", 'he said so"'), ("ham", '"a" b')]
    assert read("".join(f"{label}\t{text}\n" for label, text in table)) == table


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_quoted_cell_may_span_lines(read, delimiter):
    table = [("ham", "one\ntwo"), *CLEAN]
    assert read(saved([("label", "text"), *table], delimiter)) == table


YEARS = (
    "id,Title,Post Type,year\n1,Old news,story,2018\n2,Ask me,ask,2018.0\n3,New news,story,2019\n"
)


def test_columns_by_name_or_number_and_row_filters(read):
    assert read(YEARS, where=("year=2018",)) == [("story", "Old news"), ("ask", "Ask me")]
    assert read(YEARS, where=("4!=2018",), label_column="year") == [("2019", "New news")]
    assert read(YEARS, where=("id=2,3", "post type=ask"), text_columns=("2", "id")) == [
        ("ask", "Ask me\n2")
    ]


def test_two_possible_label_columns_are_not_guessed(read):
    assert {
        label for label, _ in read(saved([(a, n % 2, b) for n, (a, b) in enumerate(CLEAN)]))
    } == {
        "ham",
        "spam",
    }
    unclear = [("ab"[n % 2], n // 3, text) for n, (_, text) in enumerate(CLEAN)]
    assert {label for label, _ in read(saved(unclear))} == {None}


@pytest.mark.parametrize(
    ("text", "layout", "kind", "says"),
    [
        (YEARS, {"label_column": "colour"}, UsageError, "no column 'colour'.*Post Type"),
        (YEARS, {"text_columns": ("9",)}, UsageError, "no column '9'"),
        (YEARS, {"where": ("year=1999",)}, DataError, "no row has year=1999"),
        (YEARS, {"where": ("year",)}, UsageError, "COLUMN=VALUE"),
        (YEARS + "4,Yes, no,story,2019\n", {}, DataError, ":5 has more cells"),
        ('label,text\nham,ok\nspam,"never closed\nham,x\n', {}, DataError, ":3: "),
        ("", {}, DataError, "no rows"),
        ("label,text\n", {}, DataError, "no rows"),
        ("label,text\nham,\nspam,\n", {}, DataError, "text column is empty"),
        ("label,text\nham,£5\n".encode("cp1252"), {}, DataError, "--encoding"),
        (saved(HEADED).encode("utf-16"), {}, DataError, "--encoding"),
        (YEARS, {"encoding": "klingon"}, UsageError, "not an encoding"),
    ],
)
def test_faults_are_named(read, text, layout, kind, says):
    with pytest.raises(kind, match=says):
        read(text, **layout)


def test_a_named_encoding(read):
    assert read(saved(HEADED).encode("utf-16"), encoding="utf-16") == CLEAN


def test_lines_take_the_files_name(tmp_path):
    (path := tmp_path / "positive.txt").write_bytes(b"good day\r\n\r\nNote: fine\n")
    assert [one[:3] for one in lines(str(path))] == [
        (f"{path}:1", "positive", b"\ngood day"),
        (f"{path}:3", "positive", b"\nNote: fine"),
    ]


@given(st.text('ab1 ,;\t"\n\r|', max_size=60))
def test_any_text_is_read_or_refused_clearly(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_text(text)
    try:
        assert all(one.data.startswith(b"\n") for one in rows(str(path)))
    except HamwiseError as error:
        assert str(path) in str(error)
