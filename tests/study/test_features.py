from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from classifier.features import tokens
from classifier.study import experiment, vocabulary, words
from classifier.study.reading import Reading
from classifier.study.terms import count_terms
from tests.support.corpora import chosen, corpus, texts


def terms_of(raw, phrase):
    setup = chosen(f"multinomial {phrase}")
    reading = Reading.of(setup)
    terms = count_terms(words.tokenise([reading.text(raw)], reading.alphabet), setup)
    return dict(zip(map(terms.name, terms.counts.indices), terms.counts.data, strict=True))


@pytest.mark.parametrize(
    ("text", "phrase", "expected"),
    [
        ("Run, run!", "", "run run"),
        ("Run, run!", "fold-case=no", "Run run"),
        ("Run, run!", "tokens=all", "run , run !"),
        ("Run, run!", "tokens=whitespace", "run, run!"),
        ("Run, r-un 4x!", "tokens=whitespace strip=punctuation+digits", "run run x"),
        ("ÉTÉ été", "", "été été"),
        ("it’s\u00a0so", "tokens=whitespace", "it's so"),
        ("running runs", "stem=english", "run run"),
        ("The end of it", "stop-words=english", "end"),
        ("a été four fives", "min-length=3 max-length=4", "été four"),
        ("cats", "characters=4", "cats [_cat] [cats] [ats_]"),
        ("call 87121", "shapes=yes", "call 87121 <00000>"),
        ("<p>big <b>sale</b></p>", "text=raw strip=html", "big sale"),
        ("Someone wrote:\n> old\nnew", "strip=quotes", "new"),
        ("kept\n-- \nsigned", "strip=signatures", "kept"),
    ],
)
def test_each_option(text, phrase, expected):
    assert terms_of(b"\n" + text.encode(), phrase) == Counter(expected.split())


def test_pairs_skip_dropped_words_and_mark_the_start():
    found = terms_of(b"\nred and blue", "pairs=yes stop-words=english")
    assert set(found) == {"red", "blue", "^^ red", "red blue"}


MAIL = b"X-Spam-Status: No,\n hits\nSubject: hi\nContent-Transfer-Encoding: base64\n\nYm9keQ==\n"


def test_headers_and_verdicts():
    assert terms_of(MAIL, "") == {"hi": 3, "base64": 1, "body": 1}
    assert terms_of(MAIL, "strip=headers") == {"body": 1}
    assert {"spam", "hits", "hi", "ym9keq"} <= set(terms_of(MAIL, "text=raw"))
    assert {"spam", "hits", "hi"} & set(terms_of(MAIL, "text=raw strip=verdicts")) == {"hi"}


def test_quotes_are_stripped_from_a_long_message():
    raw = b"Subject: s\n\n" + b"> quoted line\n" * 2000 + b"answer\n"
    assert terms_of(raw, "strip=headers+quotes") == {"answer": 1}


def test_long_tokens_that_differ_in_the_middle_stay_apart():
    assert len(terms_of(b"12345678-a-12345678 12345678-b-12345678", "textbook")) == 2


@given(st.lists(st.lists(st.binary(max_size=30), min_size=1, max_size=3), min_size=1, max_size=3))
def test_batches_join_into_what_split_finds(batches):
    batches = [[text.replace(b"\0", b"") for text in batch] for batch in batches]
    joined = words.join(words.tokenise(batch, tokens.UNSPACED) for batch in batches)
    spellings = joined.spelt.split()
    found = [[spellings[i] for i in ids] for ids in np.split(joined.ids, joined.bounds[1:-1])]
    assert found == [text.split() for batch in batches for text in batch]
    assert len(set(spellings)) == len(spellings)


@pytest.mark.parametrize(
    ("phrase", "expected"),
    [
        ("drop-rare=1", {"the", "cat", "dog"}),
        ("drop-common=0.2", {"cat", "dog", "sat", "ran"}),
        ("keep=2", {"cat", "dog"}),
        ("keep=1 select=tfidf", {"the"}),
    ],
)
def test_the_vocabulary_is_cut(phrase, expected):
    pairs = [("a", "the cat sat"), ("a", "the the cat"), ("b", "the dog ran"), ("b", "the the dog")]
    model, _ = experiment.train(corpus(pairs), chosen(f"multinomial {phrase}"))
    assert set(model.words()) == expected


def test_chi_squared_agrees_with_scipy():
    both = corpus(texts(noise=0.5)[:-4])
    counts = both.terms(chosen("multinomial")).counts
    present = counts.sparse().toarray() > 0
    tables = (
        [np.bincount(both.labels[has == x], minlength=3) for x in (0, 1)] for has in present.T
    )
    expected = [chi2_contingency(table).statistic for table in tables]
    assert vocabulary.chi_squared(counts, both.labels) == pytest.approx(expected)
