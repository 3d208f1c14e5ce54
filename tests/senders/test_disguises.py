"""However a forger writes From, an allow rule for a domain that disowns him does not hold."""

import json

import pytest

from tests.support.daemon import toml
from tests.support.dns import dns_server
from tests.support.programs import hamwise
from tests.support.signing import publish, signed

TRACE = (
    "Authentication-Results: mx.example.org; {}\n"
    "Return-Path: <x@elsewhere.example>\n"
    "Received: from out (out [198.51.100.7]) by mx.example.org with ESMTP id 1; 2 Jan 2027\n"
)
FAILED, UNSEEN = "dmarc=fail (p=reject) header.from=bank.example", "dmarc=none"
FORGERIES = [
    (FAILED, "From: news@bank.example\nSubject: Hello\n"),
    (FAILED, "From: news@bank.example\n"),
    (UNSEEN, "broken line\nFrom: news@bank.example\nSubject: Hello\n"),
    (UNSEEN, "\nFrom: news@bank.example\nSubject: Hello\n"),
    (UNSEEN, "From: a@elsewhere.example\n\nFrom: news@bank.example\nSubject: Hello\n"),
    (UNSEEN, "From: news@ba\u00adnk.example\nSubject: Hello\n"),
    (UNSEEN, "From: bank.example <news@\uff42ank.example>\nSubject: Hello\n"),
]


@pytest.mark.parametrize("setting", ["dns", "authserv_id"])
def test_only_the_real_sender_is_allowed(tmp_path, setting):
    raws = [f"{TRACE.format(said)}{head}\nYour statement.\n".encode() for said, head in FORGERIES]
    passed = TRACE.format("dmarc=pass header.from=bank.example").encode()
    real = "From: B\u00e4nk <news@bank.example>\nSubject: Hello\n\nYour statement.\n".encode()
    raws.append(passed + signed(real, "bank.example"))
    files = [tmp_path / f"{number}.eml" for number in range(len(raws))]
    for file, raw in zip(files, raws, strict=True):
        file.write_bytes(raw)
    hamwise("rules", "allow", "bank.example")
    with dns_server() as names:
        publish(names, "bank.example", dmarc="p=reject")
        value = names.address if setting == "dns" else "mx.example.org"
        (config := tmp_path / "hamwise.toml").write_text(f"{setting} = {toml(value)}\n")
        said = hamwise("classify", "--json", "--config", config, *files).stdout
    allowed = [json.loads(line)["log_odds"] < -30 for line in said.splitlines()]
    assert allowed == [False] * len(FORGERIES) + [True]
