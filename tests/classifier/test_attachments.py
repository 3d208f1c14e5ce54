"""Which parts are the body, and what is read of the others."""

import base64
import io
import os
import signal
import subprocess
import sys

import pytest

from classifier.lessons.lesson import Lesson
from classifier.mail import body, pictures
from classifier.mail.message import MAX_TEXT, is_slow, read
from tests.classifier.test_reading import html, multipart
from tests.support.programs import ROOT

PITCH = "claim your cash award today by sending us your bank details"
NOTES = "the minutes of the rehearsal are in the shared folder " * 200
URL = "https://prize.example/claim"


def plain(text):
    return b"\n" + text.encode()


def file(name, content, kind="application/octet-stream", disposition="attachment"):
    content = content.encode() if isinstance(content, str) else content
    head = f"Content-Type: {kind}\nContent-Disposition: {disposition}; filename={name}\n"
    return f"{head}Content-Transfer-Encoding: base64\n\n".encode() + base64.encodebytes(content)


def covered(*parts, cover="See the attached notice."):
    return multipart(b"mixed", plain(cover), *parts, boundary=b"outer")


def views(raw):
    message = read(raw)
    return [" ".join(text.split()) for text in (message.text, *message.attached)]


@pytest.mark.parametrize(
    "raw",
    [
        multipart(b"mixed", file("notes.txt", NOTES, "text/plain"), html(PITCH)),
        multipart(b"mixed", file("notes.txt", NOTES, "text/plain", "inline"), html(PITCH)),
        multipart(b"mixed", b"Content-Type: message/rfc822\n\n" + plain(NOTES), html(PITCH)),
        multipart(b"mixed", b"Content-Type: text/x-notes\n" + plain(NOTES), html(PITCH)),
        multipart(b"alternative", html(NOTES), html(PITCH)),
        multipart(b"alternative", plain(NOTES), plain(PITCH)),
        multipart(b"related", html(PITCH), html(NOTES)),
    ],
    ids=range(7),
)
def test_a_part_that_is_not_shown_is_no_part_of_the_text(raw):
    assert views(raw)[0] == PITCH


@pytest.mark.parametrize(
    "raw",
    [
        multipart(b"mixed", plain(NOTES), html(PITCH)),
        multipart(b"mixed", html(PITCH), plain(NOTES)),
        multipart(b"mixed", html(PITCH), plain("_" * 20 + NOTES[:550])),
        multipart(b"mixed", *[plain(f"{n} {NOTES}") for n in range(30)], html(PITCH)),
        multipart(b"mixed", *[html("<p>")] * 50, html(PITCH)),
        multipart(b"alternative", html(NOTES), plain(PITCH)),
        multipart(b"alternative", html(PITCH), html(NOTES)),
        multipart(b"alternative", plain(PITCH), html("<img src=a>")),
        covered(file("a.html", PITCH, "text/html", "inline")),
        covered(file("a.HTM", f"<div hidden>{NOTES}</div>{PITCH}")),
        covered(file("a.html", PITCH.encode("utf-16"))),
        covered(file("a.svg", f"<svg><text><![CDATA[{PITCH}]]></text></svg>", "image/svg+xml")),
        covered(*[file("a.txt", f"{n} {NOTES}") for n in range(30)], file("a.html", PITCH)),
    ],
    ids=range(13),
)
def test_no_part_crowds_out_or_pays_for_another(raw):
    found = views(raw)
    assert PITCH in found
    assert len(found) <= 1 + body.MAX_ATTACHED and max(map(len, found)) <= MAX_TEXT


def test_shown_parts_share_the_room():
    assert read(multipart(b"mixed", plain(NOTES), html(PITCH))).text.endswith(PITCH)


def test_ordinary_alternatives_and_a_lists_footer_have_no_rival():
    both = multipart(b"alternative", plain(NOTES), html(NOTES), boundary=b"inner")
    footer = plain("_" * 40 + "\nDev mailing list\ndev@lists.example.org")
    assert read(multipart(b"mixed", both, footer)).attached == ()


def test_an_invitation_is_read_without_its_syntax():
    invitation = (
        "BEGIN:VEVENT\r\nUID:17\r\nSUMMARY:Your payment\r\n"
        'DESCRIPTION;ALTREP="cid:a":Dear fri\r\n end\\,\\n<b>claim</b> it\r\nEND:VEVENT\r\n'
    )
    calendar = b"Content-Type: text/calendar\n" + plain(invitation)
    raw = multipart(b"alternative", html("You have a new invitation."), calendar)
    assert views(raw) == ["You have a new invitation.", "Your payment Dear friend, claim it"]


def test_decoy_parts_do_not_push_a_file_off_the_list():
    decoys = [file(f"{n}.txt", "a") for n in range(50)]
    assert ("application/octet-stream", "a.exe") in read(
        covered(*decoys, file("a.exe", "MZ"), *decoys)
    ).parts


SECRET = '<a href="https://secret.example">secret salary,90000</a>'


@pytest.mark.parametrize(
    "raw",
    [
        covered(file("pay.csv", SECRET, "text/csv")),
        covered(file("pay.csv", SECRET, "text/plain", "inline")),
        covered(file("pay.html", SECRET, "text/html")),
        covered(b"Content-Type: text/csv\n" + plain(SECRET)),
        covered(b"Content-Type: text/plain; name=pay.csv\n" + plain(SECRET)),
        covered(b"Content-Type: message/rfc822\n\nSubject: pay\n" + plain(SECRET)),
        file("pay.txt", SECRET, "text/plain"),
    ],
    ids=range(7),
)
def test_no_attachments_text_reaches_a_lesson(raw):
    assert "secret" in read(raw).attached[0]
    assert "secret" not in repr(Lesson.of("ann", "ham", raw).message())


@pytest.fixture
def qr_code():
    zxingcpp = pytest.importorskip("zxingcpp")
    image = pytest.importorskip("PIL.Image")
    pytest.importorskip("pypdfium2")
    code = zxingcpp.create_barcode(URL, zxingcpp.BarcodeFormat.QRCode)
    return image.fromarray(zxingcpp.write_barcode_to_image(code, scale=6))


def saved(picture, kind):
    picture.save(buffer := io.BytesIO(), kind)
    return buffer.getvalue()


def pdf(*contents):
    """With a page for each content stream. PDFium finds the objects without an index."""
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(contents)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(contents)}>>",
    ]
    for content in contents:
        page = f"/Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {len(objects) + 2} 0 R"
        objects += [f"<<{page}{font}>>", f"<</Length {len(content)}>>stream\n{content}\nendstream"]
    written = "".join(f"{n} 0 obj\n{one}\nendobj\n" for n, one in enumerate(objects, 1))
    return f"%PDF-1.4\n{written}trailer<</Root 1 0 R>>\n%%EOF\n"


def printed(text):
    return f"BT /F 12 Tf 50 700 Td ({text}) Tj ET"


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "pdf"])
def test_a_qr_code_is_read_as_text_and_as_a_link(qr_code, kind):
    message = read(covered(file(f"scan.{kind}", saved(qr_code, kind))))
    assert (message.attached, message.links) == ((URL,), [(URL, "")])


def test_a_pdfs_first_page_is_read_only_when_the_body_says_little(qr_code):
    document = file("bill.pdf", pdf(printed(PITCH), printed("second page")))
    assert is_slow(covered(document)) and views(covered(document))[1:] == [PITCH]
    assert not is_slow(long := covered(document, cover=NOTES)) and read(long).attached == ()
    assert read(covered(document), attachments=False).attached == ()
    assert not is_slow(covered(file("a.html", NOTES)))


def test_what_is_damaged_huge_or_endless_is_no_evidence(qr_code):
    huge = qr_code.convert("1").resize((5000, 5000))
    endless = printed(PITCH) + " 0 0 m 600 800 l 600 0 l 0 800 l b" * 80_000
    for content in (
        b"%PDF-" + bytes(500),
        saved(qr_code, "bmp")[:900],
        saved(huge, "png"),
        pdf(endless),
    ):
        assert views(covered(file("a.pdf", content))) == ["See the attached notice."]
    assert read(covered(file("a.png", saved(qr_code, "png")))).attached == (URL,)


def test_a_child_that_hangs_or_has_left_is_replaced(qr_code, monkeypatch):
    raw = covered(file("a.png", saved(qr_code, "png")))
    assert read(raw).attached
    os.kill(pictures._reader._child[0].pid, signal.SIGKILL)
    assert read(raw).attached
    os.kill(pictures._reader._child[0].pid, signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(pictures, "WAIT", 0.1)
        assert not read(raw).attached
    assert read(raw).attached


def test_without_the_extra_a_pdf_is_passed_over():
    program = (
        "import sys; sys.modules['pypdfium2'] = None\n"
        "from classifier.mail.message import is_slow, read\n"
        "raw = sys.stdin.buffer.read(); print(is_slow(raw), read(raw).attached)"
    )
    raw = covered(file("bill.pdf", pdf(printed(PITCH))))
    done = subprocess.run([sys.executable, "-c", program], input=raw, capture_output=True, cwd=ROOT)
    assert done.stdout == b"False ()\n"
