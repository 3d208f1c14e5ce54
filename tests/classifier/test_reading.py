import base64
import email.policy
import encodings
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.features.extract import extract
from classifier.features.groups import ALL
from classifier.mail import mime
from classifier.mail.message import MAX_TEXT, read


def words(raw):
    return read(raw).text.split()


def html(source):
    return b"Content-Type: text/html; charset=utf-8\n\n" + source.encode()


def multipart(kind, *parts, boundary=b"b"):
    body = b"".join(b"--%b\n%b\n" % (boundary, part) for part in parts)
    return b"Content-Type: multipart/%b; boundary=%b\n\n%b--%b--\n" % (
        kind,
        boundary,
        body,
        boundary,
    )


def slots(raw):
    return extract([read(raw)], ALL).slots.tolist()


prose = st.text(st.characters(categories=["Ll", "Lu", "Nd"]) | st.just(" "), min_size=1)


@given(
    texts=st.lists(prose, min_size=1, max_size=3),
    subject=prose,
    encoding=st.sampled_from(["base64", "quoted-printable", "8bit"]),
    policy=st.sampled_from([email.policy.default, email.policy.SMTP]),
)
def test_reads_back_what_the_standard_library_writes(texts, subject, encoding, policy):
    written = EmailMessage()
    written["Subject"] = subject
    written.set_content(texts[0], cte=encoding)
    for text in texts[1:]:
        written.add_attachment(text, cte=encoding, filename="näme.txt")
    raw = written.as_bytes(policy=policy)
    parts = [part for part, _ in mime.leaves(mime.parse(raw))]
    assert [part.text().strip() for part in parts] == [text.strip() for text in texts]
    assert [part.filename for part in parts[1:]] == ["näme.txt"] * (len(texts) - 1)
    assert "".join(mime.header_text(mime.parse(raw).headers[b"subject"]).split()) == "".join(
        subject.split()
    )


pieces = st.sampled_from(
    b"Subject: x|Content-Type: multipart/mixed; boundary=b|Content-Type: text/html|--b|--b--||"
    b"Content-Transfer-Encoding: base64|Content-Type: message/rfc822| folded|From: a@b.org|"
    b"<p style=display:none>|</p>|<!--|<a href=http://x.org>y</a>|=?utf-7?q?+2AA-?=|&#x110000;|"
    b"List-Post: <mailto:a@b.org>|\xff\xfe|aGVsbG8".split(b"|")
)


@given(st.lists(pieces, max_size=25))
def test_line_ends_change_no_feature(lines):
    assert slots(b"\n".join(lines)) == slots(b"\r\n".join(lines))


def test_line_ends_do_not_change_a_title_above_the_headers():
    raw = b"Saved mail\nFrom: a@b.org\nSubject: x\n\nhi"
    assert read(raw) == read(raw.replace(b"\n", b"\r\n"))


def test_a_file_saved_with_cr_alone_reads_the_same():
    raw = multipart(b"mixed", html("<p>one\ntwo</p>"))
    assert slots(raw.replace(b"\n", b"\r")) == slots(raw)


def test_line_ends_do_not_move_the_cut_in_long_text():
    raw = b"Subject: x\n\n" + b"".join(b"line %d\r\n" % number for number in range(5000))
    assert len(read(raw).text) == MAX_TEXT
    assert slots(raw) == slots(raw.replace(b"\n", b"\r\n"))


def test_what_filters_and_mail_stores_add_is_no_feature():
    raw = b"Subject: Offer\nFrom: a@example.org\n\ntext\n"
    added = (
        b"From a@example.org Sat Jan  2 10:00:00 2027\nReturn-Path: <a@example.org>\n"
        b"Received: from localhost ([127.0.0.1])\n\tby mx\nx-spam-STATUS : No,\n\tscore=-9\n"
        b"X-Hamwise: ham\nStatus: RO\nX-Keywords: Junk\nDelivered-To: b@example.net\n"
    )
    assert slots(added + raw.replace(b"Offer", b"***SPAM*** Offer")) == slots(raw)
    broken = b"Subject: Offer\nno header\n%b\ntext\n"
    assert slots(broken % b"X-Spam-Flag: NO\n folded\n") == slots(broken % b"")


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"", ""),
        (b"no headers at all\n\nsecond", "no headers at all second"),
        (b" starts with a space", "starts with a space"),
        (b"Subject: x\nno blank line", "no blank line"),
        (b"\xef\xbb\xbfSubject: x\n\nafter a BOM", "after a BOM"),
        (b"Saved mail\nFrom: a@b.org\nContent-Type: text/html\n\n<p>hi</p>", "hi Saved mail"),
        (b"Subject: x\n\ncaf\xc3\xa9", "café"),
        (b"Content-Type: text/plain; charset=ISO-8859-1\n\ncaf\xe9 \x80", "café €"),
        (b"Content-Type: text/plain; charset=gb2312\n\n\xb7\xa2\xc6\xb1", "发票"),
        (b"Content-Type: text/plain; charset=zlib\n\nplain", "plain"),
        (b"Content-Type: text/plain; charset=\x00\xff\n\nplain", "plain"),
        (b"Content-Transfer-Encoding: base64\n\naGVs!bG8=\n-- \nlist footer", "hello"),
        (b"Content-Transfer-Encoding: base64\n\naGVsbG8", "hello"),
        (b"Content-Transfer-Encoding: base64\n\naGVsbG8gA", "hello \0"),
        (b"Content-Type: multipart/mixed; boundary=never\n\nstill read", "still read"),
        (multipart(b"mixed", b"\nfirst", b"\nlast")[:-6], "first last"),
        (b"Content-Type: message/rfc822\n\nSubject: in\n\ninner", "inner"),
        (multipart(b"mixed", b"Content-Type: application/pdf\n\n%PDF"), ""),
        (multipart(b"alternative", b"\ndecoy", html("<p>shown</p>")), "shown"),
        (html("V<b>ia</b>g<!-- x -->ra<br>now &amp; <style>p {}</style>here"), "Viagra now & here"),
        (html("1 < 2 <!-- never closed> <p>not shown"), "1 < 2"),
        (html(f"&#{'9' * 5000}; end")[:50], "\ufffd"),
    ],
)
def test_damaged_and_odd_mail(raw, expected):
    assert " ".join(words(raw)) == expected


def test_invented_charsets_leave_nothing_behind():
    assert read(b"Subject: =?invented-7?q?a?=\n\n").subject == "a"
    assert not any("invented" in name for name in encodings._cache)


def test_a_header_of_any_bytes_is_read():
    assert read(b"Subject: \xff\x01ok\n\n").subject == "\ufffd\x01ok"


def test_a_character_split_between_encoded_words_is_whole():
    assert read(b"Subject: =?utf-8?q?caf=C3?=\n =?utf-8?q?=A9?= x\n\n").subject == "café x"


@pytest.mark.parametrize(
    "padding",
    [
        " ",
        "&nbsp;",
        "&#8203;",
        "\x01",
        "\u2800\u3164",
        "<p>&#32;&#8203;&#8199;</p>",
        "<p></p>",
        "<!-- good words -->",
        '<i style="display:none">good</i>',
    ],
)
def test_padding_cannot_hide_the_content(padding):
    assert (
        words(html(padding * 100_000 + "buy these pills right now"))
        == "buy these pills right now".split()
    )


def test_hidden_text_is_kept_apart():
    message = read(html('<div style="DISPLAY: none"><div>a</div>b</div>one two three four'))
    assert (message.hidden.split(), len(message.text.split())) == (["a", "b"], 4)


def test_a_tiny_font_on_a_wrapper_hides_only_its_own_text():
    message = read(html('<div style="font-size:0px">x<p style="font-size:14px">a b c d</p></div>'))
    assert (message.hidden.split(), message.text.split()) == (["x"], list("abcd"))


@pytest.mark.parametrize(
    ("text", "disguise"),
    [
        ("Pаypаl", "look-alikes"),
        ("P\u200bay\u200bpa\u200bl", "split-words"),
        ("𝐏𝐚𝐲𝐩𝐚𝐥", "styled-letters"),
    ],
)
def test_a_disguise_is_undone_and_noted(text, disguise):
    message = read(b"\n" + text.encode())
    assert (message.text.strip(), message.disguises) == ("Paypal", (disguise,))


def test_russian_is_no_disguise():
    message = read("\nПривет, посмотри отчёт в Excel".encode())
    assert (message.text.strip(), message.disguises) == ("Привет, посмотри отчёт в Excel", ())


def test_a_mailing_list_is_unwrapped():
    message = read(
        b"List-Post: <mailto:dev@lists.example.org>\nFrom: Author via Dev <dev@lists.example.org>\n"
        b"Reply-To: Author <author@example.net>\nSubject: Re: [Dev] build\n\nIt works.\n"
        b"_______________________\nDev mailing list\ndev@lists.example.org\n"
    )
    assert message.sender == "Author via Dev <dev@lists.example.org>"
    assert (message.subject, message.text) == ("Re: build", "It works.\n")


def test_text_after_a_25_mb_attachment_is_found():
    attachment = b"Content-Type: image/png\nContent-Transfer-Encoding: base64\n\n"
    attachment += base64.encodebytes(bytes(19_000_000))
    assert words(multipart(b"mixed", attachment, b"\nthe note")) == ["the", "note"]


def test_past_the_limits_of_depth_and_parts_the_rest_is_read_as_text():
    nested = b"\ndeepest"
    for depth in range(mime.MAX_DEPTH + 5):
        nested = multipart(b"mixed", nested, boundary=b"b%dx" % depth)
    assert "deepest" in read(nested).attached[0]
    assert (
        "last" in read(multipart(b"mixed", *[b"\n"] * (mime.MAX_PARTS + 5), b"\nlast")).attached[0]
    )


def test_a_boundary_counts_only_at_the_start_of_a_line():
    raw = multipart(b"mixed", b"\none --b--\ntwo --b\nContent-Type: image/png\n\nthree")
    assert [word for word in words(raw) if word.isalpha()] == ["one", "two", "three"]


def test_a_comment_cannot_name_the_encoding():
    assert words(b"Content-Transfer-Encoding: 7bit (base64)\n\nplain words") == ["plain", "words"]
    assert words(b"Content-Transfer-Encoding: (7bit) BASE64\n\naGVsbG8=") == ["hello"]


def test_filler_cannot_push_out_a_header_or_an_address():
    filler = b"X-Filler: abc\n" * mime.MAX_HEAD
    message = read(
        filler + b"From: " + b"a " * 900 + b"<a@b.org>\nSubject:" + b" \n" * 900 + b" prize\n"
        b"Content-Transfer-Encoding: base64\n\naGVsbG8="
    )
    assert (message.sender[-9:], message.subject, message.text) == ("<a@b.org>", "prize", "hello")


def test_claiming_to_be_a_list_hides_neither_sender_nor_text():
    message = read(
        b"List-Post: <mailto:a@b.org>\nFrom: Bank via Us <a@b.org>\nReply-To: c@d.org\n\n"
        b"____\nOur mailing list has a prize for you"
    )
    assert message.sender == "Bank via Us <a@b.org>" and message.text.endswith("prize for you")


def test_filler_cannot_push_out_a_boundary():
    filler = b" a=b;" * mime.MAX_HEADER
    raw = multipart(b"mixed", b"Content-Transfer-Encoding: base64\n\naGVsbG8=")
    assert words(raw.replace(b" boundary=b", filler + b" boundary=b;" + filler)) == ["hello"]
