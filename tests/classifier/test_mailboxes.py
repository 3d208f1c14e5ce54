"""Mail as other programs leave it: packed, wrapped, or in their own kinds of mbox."""

import base64
import gzip
import io
import lzma
import random
import subprocess
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier.corpus import mbox, packing
from classifier.corpus.folders import role
from classifier.corpus.sources import Sources
from classifier.errors import DataError
from tests.support.lessons import mail, maildir
from tests.support.programs import need

DATED = b"From a@example.org Mon Jan  4 10:00:00 2021\n"
TAKEOUT = b"From 1687@xxx Mon Jan 04 10:00:00 +0000 2021\n"


def found(source):
    documents = Sources().documents([str(source)])
    return [(one.label, int(one.read().partition(b"Note ")[2].split()[0])) for one in documents]


def box(path, *messages, separator=DATED, gap=b"\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gap.join(separator + message for message in messages))
    return path


def cover(*parts, sender=b"sender1@example.org"):
    top = b"From: %b\nContent-Type: multipart/mixed; boundary=%d\n\n" % (sender, len(parts[-1]))
    line = b"--%d" % len(parts[-1])
    return (
        top
        + b"".join(line + b"\n" + part + b"\n" for part in (b"\nSee this.", *parts))
        + line
        + b"--\n"
    )


def wrapped(raw, kind=b"message/rfc822", **more):
    return cover(b"Content-Type: %b; x-spam-type=original\n\n%b" % (kind, raw), **more)


@pytest.mark.parametrize("method", ["gz", "bz2", "zstd", "lz4"])
def test_what_dovecot_compresses_is_read_whole_and_within_bounds(tmp_path, method):
    raw = mail(1, words=30_000)
    (tmp_path / "plain").write_bytes(raw)
    root = maildir(tmp_path / "M")
    driver = f"{method}:6:posix:prefix={root}/cur/"
    put = need("doveadm"), "-O", "fs", "put", "compress", driver, tmp_path / "plain", "1"
    subprocess.run(put, check=True)
    packed = (root / "cur/1").read_bytes()
    assert packing.is_packed(packed)
    assert [one.read() for one in Sources().documents([str(root), str(root / "cur/1")])] == [
        raw
    ] * 2
    with pytest.raises(DataError, match="more than 100,000 bytes"):
        packing.unpacked(packed, 100_000)
    with pytest.raises(DataError, match="damaged"):
        packing.unpacked(packed[:-100])


def test_xz_is_read_too():
    assert packing.unpacked(lzma.compress(mail(1))) == mail(1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "Outlook .msg"),
        (b"PK\x03\x04" + bytes(50), "zip"),
        (b"%PDF-1.7\n", "PDF"),
        (mail(1).decode().encode("utf-16"), "UTF-16"),
        (gzip.compress(b"label,text\n", mtime=0), "holds no mail"),
        (b"CRYPTED\x03\x07" + bytes(50), "encrypted"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_mail_is_refused_by_name(tmp_path, content, cause):
    (tmp_path / "001").write_bytes(content)
    for source in tmp_path, tmp_path / "001":
        with pytest.raises(DataError, match=f"001 is .*{cause}"):
            found(source)


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_spamassassins_wrapper_comes_off_byte_for_byte(ending):
    for raw in wrapped(mail(1)), wrapped(mail(1), b"text/plain"), wrapped(wrapped(mail(1))):
        assert packing.unwrapped(raw.replace(b"\n", ending)) == mail(1).replace(b"\n", ending)


def test_a_wrapper_in_another_senders_name_stays_on():
    forged = wrapped(mail(1), sender=b"forger@example.com")
    assert packing.unwrapped(forged) == forged


def test_attached_messages_are_found_but_not_theirs():
    inner = cover(b"Content-Type: message/rfc822\n\n" + mail(3))
    named = b"Content-Type: application/octet-stream; name=a.EML\nContent-Transfer-Encoding: base64"
    raw = cover(
        b"Content-Type: message/rfc822\n\n" + inner, named + b"\n\n" + base64.b64encode(mail(2))
    )
    assert packing.attached(raw) == [inner, mail(2)]
    assert packing.attached(mail(1)) == []


@pytest.mark.parametrize(
    "separator", [b"From \n", b"From   \n", b"From \r\n", b"From - Mon Jan 04 10:00:00 2021\n"]
)
@pytest.mark.parametrize("gap", [b"", b"\n"])
def test_thunderbirds_mbox_without_what_was_deleted(tmp_path, separator, gap):
    states = b"Status: 0001", b"Status: 0009", b"Status2: 00200000", b"Status: 0000"
    messages = [b"X-Mozilla-%b\n%b" % (state, mail(at)) for at, state in enumerate(states)]
    messages[0] += b"From \nhere on, text.\nX-Mozilla-Status: 0008\n"
    inbox = box(tmp_path / "Inbox", *messages, separator=separator, gap=gap)
    assert found(inbox) == [("ham", 0), ("ham", 3)]


def test_an_mbox_whose_lines_end_in_cr(tmp_path):
    path = box(tmp_path / "Junk", mail(1), mail(2))
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r"))
    assert found(path) == [("spam", 1), ("spam", 2)]


def test_a_folder_of_mboxes_is_labelled_by_their_roles(tmp_path):
    for at, name in enumerate(["Archives.sbd/2024", "Inbox", "Junk", "Old spam", "Trash"]):
        box(tmp_path / name, mail(at))
    (tmp_path / "Inbox.msf").write_text("// an index")
    (tmp_path / "Drafts").touch()
    assert found(tmp_path) == [("ham", 1), ("spam", 2), (None, 3), ("ham", 0)]


def test_apple_mails_exports_and_files(tmp_path):
    assert found(box(tmp_path / "Junk.mbox/mbox", mail(1)).parent) == [("spam", 1)]
    (tmp_path / "7.emlx").write_bytes(b"%d   \n%b<plist/>" % (len(mail(2)), mail(2)))
    assert next(Sources().documents([str(tmp_path / "7.emlx")])).read() == mail(2)


def test_takeout_is_labelled_by_gmails_labels(tmp_path):
    labels = (
        b"Inbox,Opened",
        b"Unread,\n Spam",
        b"Trash,Inbox",
        b"=?UTF-8?Q?Entw=C3=BCrfe?=",
        b"Sent",
    )
    messages = [b"X-Gmail-Labels: %b\n%b" % (one, mail(at)) for at, one in enumerate(labels)]
    messages[1] = messages[1].replace(b"To:", b"X-Gmail-Labels: Inbox\nTo:")  # the sender's own
    takeout = box(tmp_path / "All mail.mbox", *messages, separator=TAKEOUT)
    assert found(takeout) == found(tmp_path) == [("ham", 0), ("spam", 1), ("ham", 4)]


def test_an_mbox_is_left_on_disk_and_a_change_is_noticed(tmp_path):
    path = box(tmp_path / "list", mail(1), mail(2))
    first, second = Sources().documents([str(path)])
    assert (first.data, second.read()) == (None, DATED + mail(2))
    box(path, mail(2))
    with pytest.raises(DataError, match="changed while"):
        second.read()


@given(st.integers(0, 2**32), st.integers(60, 900))
def test_an_mbox_splits_the_same_wherever_its_chunks_end(seed, chunk):
    chance = random.Random(seed)
    messages = [DATED + mail(at, chance.randrange(60)) + b"\nFrom us\n\n" for at in range(6)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mbox, "_CHUNK", chunk)
        documents = mbox.documents("-", io.BytesIO(b"".join(messages)), None, None, role)
        assert [one.read() for one in documents] == messages


WHOLE = (
    wrapped(wrapped(mail(1, 5))),
    gzip.compress(DATED + mail(1, 5), mtime=0),
    lzma.compress(mail(1, 5)),
    b"Dovecot-LZ4\x0d\x2a\x9b\xc5\0\1\0\0\0\0\0\6\x50A: b\n",
    (TAKEOUT + b"X-Gmail-Labels: =?UTF-8?Q?Spam?=,Sent\n" + mail(1, 5) + b"\n") * 2,
    (b"From \nX-Mozilla-Status: 0001\nX-Status: F\n" + mail(1, 5)) * 2,
)


@given(st.sampled_from(WHOLE), st.lists(st.tuples(st.integers(0, 200), st.binary(max_size=4))))
def test_damage_gives_mail_or_a_clear_error(raw, edits):
    for at, new in edits:
        raw = raw[:at] + new + raw[at + 1 :]
    with suppress(DataError):
        for document in mbox.documents("-", io.BytesIO(raw), None, None, role):
            whole = document.read()
            assert len(document.original()) <= len(whole) >= sum(map(len, packing.attached(whole)))
