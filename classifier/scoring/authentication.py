"""SPF, DKIM and DMARC results, as the site's own server recorded them (RFC 8601).

A sender can write this header too. So only the topmost one with the configured id is read, and
with no id none is. A header that makes no sense gives no evidence.
"""

import re
from typing import NamedTuple

from classifier.labels import Evidence, Proof
from classifier.mail.message import Message

# Log odds. Spammers sign their mail too, so a pass says less than a failure. Of each method the
# first result listed here counts: one good signature makes up for any number of broken ones.
_WEIGHTS = {
    "dmarc": {"pass": -0.3, "fail": 2.0},
    "dkim": {"pass": -0.2, "fail": 0.5},
    "spf": {"fail": 1.0, "softfail": 0.5, "pass": -0.1},
}
_PIECE = re.compile(r'\\.|[()";]|[^\\()";]+')
_RESULT = re.compile(r"\s*(\w+)\s*(?:/\s*\d+\s*)?=\s*(\w+)")


class Checks(NamedTuple):
    """What was found out about who sent a message."""

    proof: Proof = ""
    terms: tuple[Evidence, ...] = ()


UNCHECKED = Checks()


def checks_of(message: Message, looked_up: Checks, authserv_id: str) -> Checks:
    """What our own look-ups found, or else what the site's server recorded."""
    if looked_up != UNCHECKED or not authserv_id:
        return looked_up
    terms = _results(message, authserv_id)
    found = {term.text for term in terms}
    proof: Proof = (
        "verified" if "dmarc=pass" in found else "forged" if "dmarc=fail" in found else ""
    )
    return Checks(proof, tuple(terms))


def _results(message: Message, authserv_id: str) -> list[Evidence]:
    headers = message.headers.get(b"authentication-results", b"").decode(errors="replace")
    for header in headers.lower().split("\n"):
        server, *clauses = _clauses(header)
        if server.split()[:1] == [authserv_id.lower()]:
            found = {result.groups() for result in map(_RESULT.match, clauses) if result}
            terms = []
            for method, weights in _WEIGHTS.items():
                if result := next((name for name in weights if (method, name) in found), None):
                    terms.append(Evidence("authentication", f"{method}={result}", weights[result]))
            return terms
    return []


def _clauses(header: str) -> list[str]:
    """Split at semicolons, but not in comments or quotes, where a sender's text appears."""
    clauses, depth, quoted = [""], 0, False
    for piece in _PIECE.findall(header):
        if piece == '"' and not depth:
            quoted = not quoted
        elif piece in ("(", ")") and not quoted:
            depth = max(0, depth + (1 if piece == "(" else -1))
            clauses[-1] += " "
        elif piece == ";" and not (depth or quoted):
            clauses.append("")
        elif not depth:
            clauses[-1] += piece
    return clauses
