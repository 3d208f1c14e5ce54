"""Base64, charsets, stray marks and host names. It needs only pytest, so any Python can run it."""

import base64
import codecs
import random
from unicodedata import normalize

import pytest

from classifier.features.domains import kinds, owner
from classifier.mail import charsets
from classifier.mail.decoding import from_base64, to_text
from classifier.mail.message import read


@pytest.mark.parametrize(
    ("encoded", "expected"),
    [
        (b"b25l", b"one"),
        (b"b24=\nZQ==\n IHR3bw==\n", b"one two"),
        (b"b24=====ZQ", b"one"),
        (b"b24=\nZSB0 !d28=", b"one two"),
        (b"=b=25l=IHR3bw", b"one two"),
        (b"b24=\n_______\nDev mailing list\nhttps://lists.example.org/?list=dev\n", b"on"),
        (b"b25lI", b"one "),
        (b"====", b""),
    ],
)
def test_base64_is_decoded_past_its_padding_but_not_into_a_footer(encoded, expected):
    assert from_base64(encoded) == expected


def test_base64_may_be_padded_anywhere():
    chance = random.Random(1)
    for _ in range(200):
        chunks = [chance.randbytes(chance.randrange(80)) for _ in range(chance.randrange(6))]
        assert from_base64(b"".join(map(base64.encodebytes, chunks))) == b"".join(chunks)


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-8-i", "iso8859-8", "שלום"),
        ("Windows-31J", "cp932", "請求書①"),
        ("x-sjis", "cp932", "請求書"),
        ("x-gbk", "gbk", "发票"),
        ("gb_2312-80", "gbk", "发票"),
        ("windows-949", "cp949", "똠방"),
        ("ks_c_5601-1987", "cp949", "안녕"),
        ("koi8", "koi8-r", "счёт"),
        ("tis-620", "cp874", "สวัสดี"),
        ("iso-2022-jp", "iso2022_jp", "請求書"),
        ("utf-16", "utf-16", "bill"),
        ("utf-16be", "utf-16-be", "bill"),
        *[(label, "ascii", "your bill") for label in ("cp037", "utf-32", "utf-16", "rot13")],
    ],
)
def test_a_label_means_what_it_does_to_clients(label, codec, text):
    assert to_text(text.encode(codec), label.encode()) == text


def test_every_label_has_a_codec():
    assert all(map(codecs.lookup, charsets._LABELS))


def test_marks_of_other_scripts_do_not_split_words():
    message = read("\nc\u0592a\u0310sh aw\u064bard fu\u0324n\u0365\u0365ds fo\u0652r you".encode())
    assert (message.text.strip(), message.disguises) == (
        "cash award funds for you",
        ("split-words",),
    )
    assert read(("\n" + "\u0316" * 20_000 + "cash").encode()).text.strip() == "cash"


@pytest.mark.parametrize("text", ["café", "Việt", "שָׁלוֹם", "مَرْحَبًا", "नमस्ते", "สวัสดี", "ẹ́kọ́"])
def test_a_languages_own_marks_stay(text):
    for form in "NFC", "NFD":
        message = read(normalize(form, f"\n{text} {text} {text} {text}").encode())
        assert (message.text.split(), message.disguises) == ([normalize("NFC", text)] * 4, ())


@pytest.mark.parametrize(
    ("host", "domain"),
    [
        ("www.bäckerei-grün.test", "xn--bckerei-grn-l8a53a.test"),
        ("xn--bckerei-grn-l8a53a.test", "xn--bckerei-grn-l8a53a.test"),
        ("www.shop.公司.cn", "shop.xn--55qx5d.cn"),
        ("www.shop.xn--55qx5d.cn", "shop.xn--55qx5d.cn"),
        ("a.b.shop.kobe.jp", "b.shop.kobe.jp"),
        ("a.www.city.kobe.jp", "city.kobe.jp"),
        ("a.www.ck", "www.ck"),
        ("www.school.pvt.k12.ma.us", "school.pvt.k12.ma.us"),
    ],
)
def test_the_suffix_list_has_international_wildcard_and_exception_rules(host, domain):
    assert owner(host) == (domain, False)


def test_an_international_name_is_not_a_random_one():
    assert kinds("xn--bckerei-grn-l8a53a.de") == kinds("xn--e1afmkfd.xn--p1ai") == ()
