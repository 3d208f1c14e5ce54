"""The fuzzer's targets: a check that takes any bytes, inputs to start from, and words to try."""

import base64
import json
import math
import os
import random
import re
import struct
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from classifier import loading
from classifier.corpus import names
from classifier.errors import HamwiseError
from classifier.features import tokens
from classifier.features.extract import SLOTS, extract
from classifier.features.groups import ALL
from classifier.mail import markup, message, route
from classifier.mail.decoding import from_base64
from classifier.mail.identity import identity
from classifier.models import model_file
from classifier.scoring.authentication import recorded
from milter.filtering.tagging import tag
from milter.senders.blocklists import linked_domains
from milter.servers.proxy.data import DataReader, on_the_wire
from tests.fuzz.invariants import OURS, check_milter, check_spamd, check_tagging, pieces
from tests.fuzz.words import CSS_WORDS, HEAD_WORDS, HTML_WORDS, LINE_WORDS, MIME_WORDS
from tests.support.clients import Milter, frame, milter_events, spamd_request
from tests.support.doors import HAM, HEAD, forged
from tests.support.programs import hamwise


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]
    words: list[bytes]
    mutate: Callable[[bytes, random.Random], bytes | None] | None = None  # beside the usual ways


def in_steps(check):
    """The first byte says in what pieces the rest arrives."""
    return lambda data: check(data[1:], data[0] % 16 + 1) if data else None


def _read_data(blocks, limit=1 << 20):
    reader = DataReader(limit)
    for number, block in enumerate(blocks):
        if (rest := reader.feed(block)) is not None:
            return reader.take(), rest + b"".join(blocks[number + 1 :])
    return None


def check_smtp_data(data, step):
    whole = _read_data([data])
    assert whole == _read_data(pieces(data, step))
    # Only CRLF.CRLF ends a message, and the first one does.
    _, end, rest = (b"\r\n" + data).partition(b"\r\n.\r\n")
    assert whole[1] == rest if end else whole is None
    if whole:
        kept = whole[0] if len(whole[0]) <= 20 else None
        assert _read_data(pieces(data, step), limit=20) == (kept, rest)
    # Going out, no server can find an early end, whatever it takes for a line end.
    wire = b"".join(on_the_wire(data, step))
    assert wire == b"".join(on_the_wire(data))
    assert not re.search(rb"[\r\n]\.[\r\n]", b"\n" + wire[:-3])
    back, rest = _read_data([wire])
    assert not rest and back.translate(None, b"\r\n") == data.translate(None, b"\r\n")
    if data.endswith(b"\r\n") and not re.search(rb"\r(?!\n)|(?<!\r)\n", data):
        assert back == data


def check_maildir_name(data):
    text = os.fsdecode(data)
    name = names.parse(text)
    assert str(name) == text
    if re.search("[;!]2", text.removesuffix(name.info)):
        return  # a base name that holds mbsync's separator itself can be read in two ways
    resized = name.with_sizes(("S=1", "W=2"))
    assert names.parse(str(resized)) == resized
    assert (resized.sizes, resized.flags) == (("S=1", "W=2"), name.flags)
    letters = names.keyword_letters(data, b"0 junk\n3 work\n")
    moved = names.parse(str(name.with_keywords(letters)))
    assert (moved.stem, moved.read, moved.deleted) == (name.stem, name.read, name.deleted)
    assert set(re.findall("[a-z]", moved.flags)) <= set(letters.values()) <= {"a", "d"}


_MODEL_BYTES = 8192  # that are fuzzed; zeros stand for the rest of a large table
_PADDING = bytes(SLOTS + 4096)


def check_model(data):
    """`data` is a description, a NUL and the arrays. It gets a true length and checksum."""
    text, _, arrays = data.partition(b"\0")
    body = struct.pack("<Q", len(text)) + text + bytes(-(24 + len(text)) % 64) + arrays
    body += _PADDING if str(SLOTS).encode() in text else b""
    prefix = model_file.MAGIC + struct.pack("<II", model_file.VERSION, zlib.crc32(body))
    with open(os.memfd_create("model"), "wb", buffering=0) as file:
        file.write(prefix + body)
        try:
            loaded = loading.load(f"/proc/self/fd/{file.fileno()}")
        except HamwiseError:
            return
    # A model that loads must work.
    scores = loaded.scores([HAM, b""])
    assert scores.shape == (2, len(loaded.classes)) and not np.isnan(scores).any()
    assert all(isinstance(name, str) for name in loaded.classes)
    loaded.explain(HAM)


_ODD_VALUES = [None, True, 0, -1, 2**70, 0.5, 1e308, math.nan, math.inf, "", "text", [], [[]], {}]


def _swap_a_value(data, chance):
    """Changing bytes at random seldom leaves JSON that parses."""
    text, _, arrays = data.partition(b"\0")
    try:
        node = contents = json.loads(text)
    except (ValueError, RecursionError):
        return None
    while isinstance(node, dict | list) and node:
        key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if chance.random() < 0.25 or not isinstance(node[key], dict | list):
            if chance.random() < 0.2:
                del node[key]
            else:
                node[key] = chance.choice(_ODD_VALUES)
            break
        node = node[key]
    return json.dumps(contents).encode() + b"\0" + arrays


def _model_seeds():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model")
        for seed in _seed_models(Path(folder)):
            description, arrays = seed.contents()
            small_first = dict(sorted(arrays.items(), key=lambda item: item[1].nbytes))
            model_file.write(path, {**description, "kind": seed.kind}, small_first)
            data = path.read_bytes()
            end = 24 + int.from_bytes(data[16:24], "little")
            yield data[24:end] + b"\0" + data[end + -end % 64 :][:_MODEL_BYTES]


def _seed_models(folder):
    yield loading.load()
    table, path = folder / "topics.tsv", folder / "topics.model"
    rows = (f"red\tthe minutes {n}\nblue\tusual folder {n}\n" for n in "abcdefgh")
    table.write_text("label\ttext\n" + "".join(rows))
    for flags in ["--learner=multinomial"], ["--learner=tree"], ["--calibration=isotonic"]:
        hamwise("train", table, "--output", path, *flags)
        yield loading.load(path)


def _is_linear(work, unit):
    """Whether 100 KB of `unit` is quick. Quadratic work would take many seconds."""
    repeated = unit * (100_000 // max(len(unit), 1))
    started = time.process_time()
    work(repeated)
    return time.process_time() - started < 3


def check_html(data):
    source = data.decode(errors="replace")
    page = markup.render(source, 100)
    assert len(page.links) <= markup.MAX_LINKS and page.images <= source.count("<")
    assert len(page.text) + len(page.hidden) <= 7 * len(source) and len(page.rivals) <= 4
    # The short cuts, and what earlier pages left in the caches, change nothing.
    assert "var(" in source or page == markup._rendered(source, 100, exactly=True)
    # Text in front of any markup is never lost, and text with no markup is all shown.
    longer = markup.render(f"before {source}", 100)
    assert "before" in longer.text + longer.hidden
    assert "<" in source or "&" in source or page.text.split() == source.split()
    if zlib.crc32(data) % 64 == 0:
        assert _is_linear(lambda text: markup.render(text, message.MAX_TEXT), source[:60])


def check_css(data):
    """As a sheet and as an element's own style."""
    css = data.replace(b"<", b"")
    check_html(b"<style>%b</style><div id=a><p class=a>one <a href=b>two</a></div>" % css)
    page = markup.render(f'<p style="{css.decode(errors="replace").replace(chr(34), "")}">x', 100)
    assert "x" in (page.text, *map(str.strip, page.rivals))


def check_base64(data):
    assert len(from_base64(data)) <= len(data)
    assert from_base64(b"".join(map(base64.encodebytes, data.split(b"=")))) == data.replace(
        b"=", b""
    )


def check_attachment(data):
    """Whatever its kind and content, it leaves the body as it is."""
    name = b"a.html a.ics a.txt a.pdf".split()[sum(data[:1]) % 4]
    raw = b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\nHello\n--b\n"
    raw += b"Content-Type: application/octet-stream; name=%b\n" % name
    read = message.read(
        raw + b"Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(data[1:])
    )
    assert read.text.strip() == "Hello" and all(len(t) <= message.MAX_TEXT for t in read.attached)


def check_route(raw):
    fields = route.fields(raw)
    assert len(list(route.hops(fields))) <= len(fields) <= route.MAX_FIELDS
    route.sealer(fields)
    assert recorded(raw, "mx").proof != "verified" or b"pass" in raw.lower()
    assert all(domain.isascii() for domain in linked_domains(raw))


def check_reader(raw):
    read = message.read(raw)
    assert max(map(len, (read.text, read.hidden, *read.attached))) <= message.MAX_TEXT
    assert message.read(raw, attachments=False).text == read.text
    features = extract([read, read], ALL)
    first, second = np.split(features.slots, 2)
    assert (first == second).all()  # a message's neighbours in a batch do not change it
    assert len(identity(raw)) == 32
    assert math.isfinite(features.values().sum())
    if raw.startswith(HEAD):
        assert message.read(tag(raw, OURS)).text == read.text
    if zlib.crc32(raw) % 64 == 0:
        assert _is_linear(lambda tail: message.read(raw + tail), raw[-40:])


_WORD = re.compile(rb"[0-9A-Za-z\x80-\xff][0-9A-Za-z\x80-\xe1]*|[^\x00-\x20]")


def check_tokenizer(text):
    for alphabet, expected in (tokens.WORDS, _WORD.findall(text)), (tokens.UNSPACED, text.split()):
        starts, ends = tokens.spans(text, alphabet)
        assert [text[start:end] for start, end in zip(starts, ends, strict=True)] == expected
        # A token's hash does not depend on what stands around it.
        apart = b"  ".join(expected)
        alone = tokens.hashes(apart, *tokens.spans(apart, alphabet))
        assert (tokens.hashes(text, starts, ends) == alone).all()


PAGE = (
    b"<html><style>a{}</style><!-- c --><p>Te<b>x</b>t &amp;&#65;<div style='display:none'>h</div>"
    b'<a href="https://www.example.com/a?b">example.org</a><img src="//example.net/i" alt="i">'
)
MIME = HEAD + (
    b"Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/html; charset=utf-8\n"
    b"Content-Transfer-Encoding: quoted-printable\n\n%b\n--b\nContent-Type: message/rfc822\n\n"
    b"Subject: =?utf-8?b?w6k=?=\nContent-Transfer-Encoding: base64\n\ndGV4dA==\n--b\n"
    b"Content-Type: image/png; name*0*=utf-8''a%%20b.png\n\nx\n--b--\n" % PAGE
)

SHEET = b"@media (min-width:9px){div>.a,#a [href]{color:rgb(1,2,3);font:1em/0 a;left:-9e3px}}"
INVITATION = b'\1BEGIN:VEVENT\nDESCRIPTION;A="b:c":one\\n\n two\nEND:VEVENT\n'
ROUTED = (
    b"Received: from a.example (b.example [192.0.2.1])\n by mx with ESMTPS\n"
    b"ARC-Seal: i=1; d=c.org\n"
    b'Authentication-Results: mx; dmarc=pass (p=none) header.from="a.example"\n'
    b"From: a@a.example\n\nhttp://u@www.b\xc3\xa4.example/"
)

TARGETS = {
    "tagging": Target(check_tagging, lambda: [forged(HAM), b"From a\n"], LINE_WORDS + HEAD_WORDS),
    "milter": Target(
        in_steps(check_milter),
        lambda: [b"\3" + Milter.OFFER + b"".join(frame(*e) for e in milter_events(forged(HAM)))],
        [*(frame(bytes([c])) for c in b"ABCDEHKLMNOQRTU"), b"{auth_authen}\0a\0", b"i\0"],
    ),
    "spamd": Target(
        in_steps(check_spamd),
        lambda: [b"\3" + spamd_request("CHECK", HAM, {"User": "a"}, z) for z in (False, True)],
        [*LINE_WORDS, b"PING", b"TELL", b" SPAMC/1.2", b"Content-length: ", b"Compress: zlib"],
    ),
    "smtp-data": Target(in_steps(check_smtp_data), lambda: [b"\3a\r\n..\r\n.\r\nb"], LINE_WORDS),
    "maildir-names": Target(
        check_maildir_name,
        lambda: [b"1700000000.M1P2.host,S=120,W=124,U=7,FMD5=ab:2,FSab", b"0 work\n1 junk\n"],
        [b":2,", b";2,", b"!2,", b",S=", b",U=", b",", b"2,", b"\n2 work"],
    ),
    "model": Target(
        check_model,
        _model_seeds,
        b'NaN 1e999 -1 0 null true [] {} "" [[]] "<f8" "|u1" "<U1" "|O" "|V0" ">f8"'.split(),
        _swap_a_value,
    ),
    "html": Target(check_html, lambda: [PAGE], HTML_WORDS + CSS_WORDS),
    "css": Target(check_css, lambda: [SHEET, b"color:#fff;opacity:5%"], CSS_WORDS),
    "base64": Target(check_base64, lambda: [b"b24=\nZQ==\n-- \nfooter"], [b"=", b"\n"]),
    "attachment": Target(check_attachment, lambda: [b"\0" + PAGE, INVITATION], HTML_WORDS),
    "route": Target(check_route, lambda: [ROUTED], LINE_WORDS + MIME_WORDS),
    "reader": Target(
        check_reader, lambda: [MIME, HAM], LINE_WORDS + HEAD_WORDS + HTML_WORDS + MIME_WORDS
    ),
    "tokenizer": Target(check_tokenizer, lambda: ["déjà vu, 無料 0123456789abc".encode()], [b" "]),
}
