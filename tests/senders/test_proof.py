"""Who is verified and who is forged, by our own look-ups."""

import base64
import hashlib

import nacl.signing
import pytest
from dkim import sign
from dkim.canonicalization import Relaxed, Simple
from hypothesis import given
from hypothesis import strategies as st

from milter.senders import signatures
from tests.senders.world import (
    AUNT,
    BANK,
    BANK_HOST,
    LIST_HOST,
    STRANGER_HOST,
    arrived,
    letter,
)
from tests.support.signing import arc_sealed, publish, signed

GENUINE = signed(letter(), "bank.example")
EVIL = "x@evil.example"
LISTED = "List-Post: <mailto:club@lists.example>\n"


def from_a_stranger(raw):
    return arrived(raw, STRANGER_HOST, EVIL)


def test_a_signature_or_the_domains_own_server_verifies(found):
    both = ("verified", "dmarc=pass", "dkim=pass", "spf=pass")
    assert found(arrived(GENUINE, BANK_HOST)) == both
    assert found(arrived(GENUINE, BANK_HOST).replace(b"\r", b"")) == both
    assert found(arrived(letter(), BANK_HOST)) == ("verified", "dmarc=pass", "spf=pass")
    assert found(GENUINE) == both[:3]
    assert found(arrived(GENUINE, LIST_HOST)) == both[:3], "forwarding breaks only SPF"


def test_a_domain_with_no_dmarc_can_be_verified(found):
    assert found(signed(letter("a@lists.example"), "lists.example")) == ("verified", "dkim=pass")


def test_ed25519_and_simple_signatures(found, dns):
    key = nacl.signing.SigningKey.generate()
    public = base64.b64encode(bytes(key.verify_key)).decode()
    dns.add("ed._domainkey.bank.example", "TXT", f"v=DKIM1; k=ed25519; p={public}")
    how = {"signature_algorithm": b"ed25519-sha256", "canonicalize": (b"simple", b"simple")}
    raw = letter(text="Two  spaces \n\n")
    raw = sign(raw, b"ed", b"bank.example", base64.b64encode(bytes(key)), **how) + raw
    assert found(raw)[0] == "verified"
    assert found(raw.replace(b"Two  ", b"Two "))[0] == "forged"


@pytest.mark.parametrize(
    "raw",
    [
        letter(),
        signed(letter(), "evil.example"),
        GENUINE.replace(b"ready", b"overdue"),
        GENUINE.replace(b"News", b"Pay"),
        b"Subject: Pay\r\n"
        + signed(letter(), "bank.example", include_headers=[b"from", b"subject"]),
        signed(letter(), "bank.example", include_headers=[b"from"]),
        signed(letter(), "bank.example", length=True) + b"Now pay me.\r\n",
        signed(letter(), "bank.example", signature_algorithm=b"rsa-sha1"),
        b"From: alerts@bank.example\r\n" + signed(letter(EVIL), "evil.example"),
        GENUINE.replace(b"s=mail", b"s=other"),
        GENUINE.replace(b" b=", b" b" + b" " * 3000 + b"="),
        letter("a@sub.bank.example"),
        letter(headers=LISTED),
        letter(headers="Authentication-Results: mx.example.org; dmarc=pass\n"),
        arc_sealed(letter(), "evil.example", "dmarc=pass header.from=bank.example"),
        arrived(letter(), BANK_HOST),
    ],
    ids=range(16),
)
def test_no_trick_passes_for_the_bank(found, raw):
    assert found(from_a_stranger(raw), authserv_id="mx.example.org")[0] == "forged"


def test_a_length_that_covers_the_whole_body_is_fine(found):
    assert found(signed(letter(), "bank.example", length=True))[0] == "verified"


def test_a_from_line_in_the_body_is_not_verified(found):
    raw = f"From: {EVIL}\r\n\r\n".encode() + letter()
    assert found(from_a_stranger(raw))[0] != "verified"


def test_a_slow_domain_of_the_forgers_own_casts_no_doubt(found, dns):
    dns.faults["evil.example"] = "servfail"
    assert found(from_a_stranger(signed(letter(), "evil.example"))) == ("forged", "dmarc=fail")


def test_a_lenient_policy_does_not_disown(found):
    raw = arrived(letter(AUNT), STRANGER_HOST, AUNT)
    assert found(raw) == ("unproven", "dmarc=fail p=none", "spf=softfail")


def test_an_spf_record_disowns_where_there_is_no_dmarc(found):
    raw = arrived(letter("a@lists.example"), STRANGER_HOST, "a@lists.example")
    assert found(raw) == ("forged", "spf=fail")
    assert found(raw.replace(b"From:", b"Delivered-To: me@old.example\r\nFrom:")) == ("unproven",)


@pytest.mark.parametrize(("dmarc", "proof"), [("", "verified"), ("adkim=s", "forged")])
def test_strict_alignment(found, dns, dmarc, proof):
    publish(dns, "news.bank.example")
    publish(dns, "bank.example", dmarc=f"p=reject; {dmarc}")
    assert found(from_a_stranger(signed(letter(), "news.bank.example")))[0] == proof


def test_spf_follows_includes_and_hosts_through_our_resolver(found, dns):
    publish(dns, "bank.example", "include:one.example -all exp=why.example")
    dns.add("one.example", "TXT", "other " * 300, "v=spf1 a:none.example mx -all")
    dns.add("one.example", "MX", "10 out.one.example.")
    dns.add("out.one.example", "A", "192.0.2.9")
    dns.add("out.one.example", "AAAA", "2001:db8::9")
    for client in "192.0.2.9", "IPv6:2001:db8::9":
        assert found(arrived(letter(), client))[0] == "verified"
    assert found(arrived(letter(), STRANGER_HOST)) == ("forged", "dmarc=fail", "spf=fail")


def test_a_bounce_is_checked_by_its_greeting(found):
    assert found(arrived(letter(), BANK_HOST, "", helo="bank.example"))[0] == "verified"


def test_with_the_client_unknown_dkim_alone_counts(found, dns):
    assert found(letter(AUNT)) == ("unproven",)
    assert found(letter()) == ("forged", "dmarc=unsigned")
    assert ("bank.example", "TXT") not in dns.asked


def through_a_list(author, domain, sealer="lists.example", said="dmarc=pass"):
    raw = signed(letter(author), domain).replace(b"News", b"[club] News") + b"-- \r\nThe club\r\n"
    raw = arc_sealed(raw, sealer, f"{said} header.from={domain}")
    return arrived(raw, LIST_HOST, "club@elsewhere.example")


def test_list_mail_is_hardly_penalised(found):
    assert found(through_a_list(AUNT, "family.example")) == ("unproven", "dmarc=fail forwarded")


def test_a_trusted_forwarders_seal_is_honoured(found):
    trusting = {"trusted_forwarders": ("lists.example",)}
    raw = through_a_list(BANK, "bank.example")
    assert found(raw, **trusting) == ("verified", "dmarc=pass", "arc=pass")
    assert found(raw)[0] == "forged"
    assert found(raw + b"Pay me.\r\n", **trusting)[0] == "forged"
    assert found(through_a_list(BANK, "bank.example", said="dmarc=fail"), **trusting)[0] == "forged"
    claimed = through_a_list(BANK, "bank.example", "evil.example")
    assert found(claimed.replace(b"d=evil", b"d=lists"), **trusting)[0] == "forged"


def test_a_trusted_forwarder_that_does_not_seal_is_known_by_its_spf(found):
    raw = arrived(letter(), LIST_HOST, "SRS0=x@lists.example")
    assert found(raw, trusted_forwarders=("lists.example",)) == ("", "arc=pass")


def test_our_subject_tag_does_not_break_a_signature(found):
    tagged = GENUINE.replace(b"Subject: ", b"Subject: [junk mail] ")
    assert found(tagged, subject_tag="[junk mail]")[0] == "verified"


@given(st.lists(st.sampled_from([b"a", b" ", b"\t", b"\r\n"]), max_size=25), st.integers(1, 9))
def test_the_body_hash_is_dkimpys(pieces, block):
    body = b"".join(pieces) + b"\r\n" * bool(pieces)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(signatures, "_BLOCK", block)
        for form in Simple, Relaxed:
            expected = hashlib.sha256(form.canonicalize_body(body)).digest()
            assert signatures.body_hash(body, 0, relaxed=form is Relaxed) == expected


def test_the_start_of_a_message_is_not_taken_for_a_forgery(screener_with):
    screened = screener_with().judge(GENUINE[:-9], door="imap", whole=False)
    assert screened.scores.mail.checks[0] == ("", ())


def test_large_mail_is_verified(found):
    how = {"canonicalize": (b"relaxed", b"relaxed")}
    raw = signed(letter(text="some  words\n" * 50_000), "bank.example", **how)
    assert found(raw)[0] == "verified"
    assert found(raw + b" " * 2_000_000 + b"x\r\n")[0] == "forged"
