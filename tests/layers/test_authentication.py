"""Only the site's own Authentication-Results header is believed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from classifier import loading
from classifier.scoring.authentication import recorded
from classifier.scoring.scorer import Scorer
from tests.layers.mailbox import Site, mail, many

BLANK = loading.load("none")


def with_results(*values, raw=b"Subject: invoice\n\nPlease pay.\n"):
    return "".join(f"Authentication-Results: {value}\n" for value in values).encode() + raw


def believed(raw, authserv_id="MX.example.net"):
    scorer = Scorer(BLANK, authserv_id=authserv_id)
    terms = scorer.explain(raw)
    assert sum(term.weight for term in terms) == pytest.approx(scorer.verdicts([raw])[0].log_odds)
    return [term.text for term in terms if term.group == "authentication"]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["mx.example.net; spf=pass; dmarc=fail"], ["dmarc=fail", "spf=pass"]),
        (
            ["mx.example.NET 1;\n\tDKIM/1 = Fail (bad); dkim=pass header.d=example.org"],
            ["dkim=pass"],
        ),
        (['(ours) "mx.example.net"; spf=softfail'], ["spf=softfail"]),
        (["mx.example.net; none", "mx.example.net; dmarc=pass"], []),
        (["relay.example.org; dmarc=pass", "mx.example.net; dmarc=fail"], ["dmarc=fail"]),
        (["mx.example.net.example.org; dmarc=pass"], []),
        (["mx.example.net; spf=none (for (a); dmarc=pass \\); dmarc=pass)"], []),
        (['mx.example.net; spf=none smtp.mailfrom="a;dmarc=pass\\";dmarc=pass"@example.org'], []),
    ],
)
def test_results_are_read_from_the_topmost_header_with_our_id(values, expected):
    assert believed(with_results(*values)) == expected


OURS = "Authentication-Results: mx.example.net"
BORDER = "Received: from a (unknown [192.0.2.66]) by mx.example.net with ESMTP"
LMTP = "Received: from mx.example.net by store.example.net with LMTP"
PASS, FAIL = f"{OURS}; dmarc=pass header.from=bank.example", f"{OURS}; dmarc=fail (p=reject)"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ([FAIL, f"{OURS}; dkim=fail", BORDER], ["forged", "dmarc=fail", "dkim=fail"]),
        (
            [BORDER, FAIL, "DKIM-Filter: x", f"{OURS}; dkim=fail"],
            ["forged", "dmarc=fail", "dkim=fail"],
        ),
        ([LMTP, f"{OURS}; arc=none", PASS, BORDER], ["verified", "dmarc=pass"]),
        ([f"{OURS}/4F2A1C; dkim=pass header.d=bank.example", BORDER], ["verified", "dkim=pass"]),
        ([f"{OURS}; dkim=pass header.d=evil.example", BORDER], ["unproven", "dkim=pass"]),
        ([f"{OURS}; dmarc=fail (p=NONE sp=NONE)", BORDER], ["unproven", "dmarc=fail p=none"]),
        ([f"{OURS}; dkim=none", BORDER, PASS], ["unproven"]),
        ([BORDER, f"{OURS}; dkim=none", PASS], ["unproven"]),
        ([FAIL, PASS, BORDER], ["forged", "dmarc=fail"]),
        ([BORDER, BORDER, PASS], [""]),
        ([PASS.replace("bank", "evil"), BORDER], [""]),
        (
            [f'{OURS}; spf=pass smtp.mailfrom="a@bank.example b"@evil.example'],
            ["unproven", "spf=pass"],
        ),
        ([f"{OURS}; dkim=temperror; spf=fail", BORDER], [""]),
        ([PASS, BORDER, "From: x@evil.example"], ["forged", "from=several"]),
    ],
)
def test_a_chain_of_filters_is_read_and_a_senders_header_is_not(lines, expected):
    raw = "\n".join([*lines, "From: a@bank.example", "Subject: a", ""]).encode()
    proof, terms = recorded(raw, "mx.example.net")
    assert [proof, *(term.text for term in terms)] == expected


def test_with_no_id_nothing_is_believed():
    assert believed(with_results("; dmarc=pass", "mx.example.net; dmarc=pass"), "") == []


def test_lessons_do_not_make_a_forged_header_count(tmp_path):
    site, passed = Site(tmp_path), "mx.example.net; dmarc=pass"
    site.teach_both([with_results(passed, raw=raw) for raw in many("club", 20)], many("loans", 20))
    raw = mail("loans", 99)
    assert site.scores([with_results(passed, raw=raw)]) == site.scores([raw])


@given(st.text('();"\\= a', max_size=30))
def test_any_header_gets_a_score(text):
    assert believed(with_results(text, f"mx.example.net;{text}")) == []
