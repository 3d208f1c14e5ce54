import base64

from tests.support import every_door
from tests.support.doors import HAM, HEAD, SPAM, forged
from tests.support.programs import hamwise

OFFER = b"Claim your free prize now, winner! Cheap pills at http://shop.example.com/deal\n"
PAGE = b'<p>Your <b>parcel</b> is on its way. <a href="https://example.com/track">Track it</a>'
MESSAGES = [
    b"From office@example.net Mon Jan  4 09:00:00 2027\n" + forged(HAM),
    HEAD.replace(b"Minutes", b"\xe9t\xe9\n\toffer") + b"\n.\n..\n.prize\n" + OFFER,
    (
        HEAD
        + b"Content-Type: multipart/alternative; boundary=b\n\n--b\n\nYour parcel\n--b\n"
        + b"Content-Type: text/html\nContent-Transfer-Encoding: base64\n\n"
        + base64.encodebytes(PAGE)
        + b"--b--\n"
    ).replace(b"\n", b"\r\n"),
    b"Subject: Short\n\nand no line end",
    SPAM,
]


def write(folder, raws):
    paths = [folder / f"{number}.eml" for number in range(len(raws))]
    for path, raw in zip(paths, raws, strict=True):
        path.write_bytes(raw)
    return paths


def test_every_door_gives_the_same_scores(tmp_path):
    paths = write(tmp_path, MESSAGES)
    found = every_door.probabilities(paths, tmp_path)
    expected = found["classify"]
    assert len(found) == 7 and len(set(expected)) > 2
    assert found == dict.fromkeys(found, expected)
    assert every_door.labels(paths) == ["spam" if p >= 0.5 else "ham" for p in expected]


def test_every_door_uses_the_users_lessons(tmp_path):
    hamwise("learn", "--spam", "--user", every_door.USER, "-", stdin=HAM)
    found = every_door.probabilities(write(tmp_path, [HAM]), tmp_path)
    assert found["classify"][0] > 0.5
    assert found == dict.fromkeys(found, found["classify"])
