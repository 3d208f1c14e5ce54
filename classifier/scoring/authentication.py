"""What SPF, DKIM and DMARC results prove of a message's From address, and what they weigh.

The results come from our own look-ups or from the site's server, and mean the same either way.
"""

from typing import NamedTuple

from classifier.features.domains import owner
from classifier.labels import Evidence, Proof
from classifier.lessons import addresses
from classifier.mail import mime, route
from classifier.mail.message import read
from classifier.scoring import results
from classifier.scoring.results import Result

# Log odds. Spammers sign their mail too, so a pass says less than a failure.
_TERMS = {
    "dmarc=pass": (-0.3, "The sender's domain vouches for this message."),
    "dmarc=fail": (2.0, "The sender's domain disowns this message."),
    "dmarc=fail p=none": (0.7, "The sender's domain does not vouch for this message."),
    "dmarc=fail forwarded": (
        0.3,
        "The sender's domain does not vouch for this message, but a list or forwarder may be why.",
    ),
    "dmarc=unsigned": (0.0, "The sender's domain asks for proof, and no signature gives it."),
    "dkim=pass": (-0.2, "It has a valid signature."),
    "dkim=fail": (0.5, "Its signature does not fit: it was changed or made up."),
    "spf=pass": (-0.1, "It came from a server that its return address allows."),
    "spf=softfail": (0.5, "It came from a server that its return address does not expect."),
    "spf=fail": (1.0, "It came from a server that its return address forbids."),
    "arc=pass": (0.0, "A known list or forwarder passed it on, and its word is taken."),
    "from=several": (2.0, "It has more than one From line."),
    "from=disguised": (2.0, "Its From line is written so as to slip past the checks."),
}
_LATE_HEAD = 300_000  # bytes, more than the reader takes for a title and the headers below it
_MASKED = bytes(range(128)) + b"_" * 128


class Checks(NamedTuple):
    """What was found out about who sent a message."""

    proof: Proof = ""
    terms: tuple[Evidence, ...] = ()


UNCHECKED = Checks()  # this very object: nobody has looked


class Findings(NamedTuple):
    """Each result is in the words of RFC 8601, or "" if the check was not made."""

    dkim: str = ""
    spf: str = ""
    dmarc: str = ""  # or "unsigned": only DKIM could be checked, and it did not pass
    vouched: bool = False  # a check has passed for the From domain itself
    disowned: bool = False  # that domain says that mail which fails so is not its own
    doubtful: bool = False  # a check that might have vouched could not be finished


def term(text: str) -> Evidence:
    return Evidence("authentication", text, _TERMS[text][0])


def sentence(evidence: Evidence) -> str:
    """For a term of the groups "authentication" and "blocklist"."""
    if evidence.group != "blocklist":
        return _TERMS[evidence.text][1] if evidence.text in _TERMS else evidence.text
    listed, _, zone = evidence.text.rpartition(" in ")
    what = "It links to" if listed.rpartition(".")[2].isalpha() else "It came from"
    return f"{what} {listed}, which is on the blocklist {zone}."


def author_domain(raw: bytes) -> str | None:
    """The domain that a proof is about, as DNS spells it, or "" if there is no single one.

    None if rules and standing would go by an address that a mail server does not see there.
    """
    top = mime.parse(raw)
    written = top.headers.get(b"from", b"")
    # Without these, the reader looks for the real headers further down, and may find another From.
    if b"subject" not in top.headers and b"content-type" not in top.headers:
        late = read(raw[: top.start + _LATE_HEAD], attachments=False).headers
        if late.get(b"from", b"") != written:
            return None
    domain = _domain_in(written)
    # IDNA drops a soft hyphen, and makes a full-width letter a plain one.
    is_folded = not written.isascii() and domain != _domain_in(written.translate(_MASKED))
    return None if is_folded and domain.isascii() and "xn--" not in domain else domain


def disguised() -> Checks:
    return Checks("forged", (term("from=disguised"),))


def _domain_in(written: bytes) -> str:
    return addresses.author({b"from": written}).rpartition("@")[2]


def aligned(domain: str, author: str, *, strictly: bool = False) -> bool:
    """RFC 7489, 3.1."""
    if not (domain and author):
        return False
    return domain == author or (not strictly and owner(domain)[0] == owner(author)[0])


def weigh(found: Findings, headers: route.Fields) -> Checks:
    if sum(name == b"from" for name, _ in headers) > 1:  # a client may show either
        return Checks("forged", (term("from=several"),))
    texts = [f"dmarc={found.dmarc}", f"dkim={found.dkim}", f"spf={found.spf}"]
    passes = [text for text in texts if text.endswith("=pass")]
    proof: Proof = "forged" if found.disowned else "unproven"
    if found.vouched:  # which makes up for whatever broke on the way
        proof, texts = "verified", passes
    elif found.doubtful or found == Findings():
        proof, texts = "", passes
    elif route.looks_passed_on(headers):
        # Anyone can claim this. So it lifts the penalty, but lends no standing and no allow rule.
        proof = proof if found.dmarc in ("fail", "unsigned") else "unproven"
        texts = passes + ["dmarc=fail forwarded"] * (found.dmarc == "fail")
    elif found.dmarc == "fail" and not found.disowned:
        texts[0] = "dmarc=fail p=none"
    return Checks(proof, tuple(term(text) for text in texts if text in _TERMS))


def findings_in(said: list[Result], author: str) -> Findings:
    """From results that a server wrote down."""

    def outcome(method: str, *order: str) -> str:
        written = {result.outcome for result in said if result.method == method}
        return next((word for word in (*order, "temperror", "none") if word in written), "")

    # A DMARC result for another domain is about a From line that is not the one we read.
    said = [r for r in said if r.method != "dmarc" or not r.domain or aligned(r.domain, author)]
    dmarc, dkim = outcome("dmarc", "fail", "pass"), outcome("dkim", "pass", "fail")
    spf = outcome("spf", "fail", "softfail", "pass", "neutral")
    own = {(r.method, r.outcome) for r in said if aligned(r.domain, author)}
    passed = dmarc != "fail" and bool(own & {("dkim", "pass"), ("spf", "pass")})
    strict = any(r.method == "dmarc" and r.outcome == "fail" and not r.lenient for r in said)
    return Findings(
        dkim,
        spf,
        dmarc,
        vouched=passed or dmarc == "pass",
        disowned=strict,
        doubtful=dmarc == "temperror" or (dmarc != "fail" and "temperror" in (dkim, spf)),
    )


def recorded(raw: bytes, authserv_id: str, *, stamped: bool = True) -> Checks:
    """By the site's own server. A message is `stamped` if that server's Received line is in it."""
    headers = route.fields(raw)
    if not (said := results.of_site(headers, authserv_id, stamped=stamped)):
        return Checks()
    if (author := author_domain(raw)) is None:
        return disguised()
    checks = weigh(findings_in(said, author), headers)
    return checks if author or checks.proof != "verified" else checks._replace(proof="")


def checks_of(raw: bytes, looked_up: Checks, authserv_id: str) -> Checks:
    """What a door has found, or else what the site's server recorded."""
    if looked_up is not UNCHECKED or not authserv_id:
        return looked_up
    return recorded(raw, authserv_id)
