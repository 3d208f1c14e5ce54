"""Reading Authentication-Results headers (RFC 8601), and telling the site's from a sender's.

A header that makes no sense gives no results.
"""

import re
from typing import NamedTuple

from classifier.features.domains import owner
from classifier.mail import route

_MAX_HEADER = 8000
_PIECE = re.compile(r'\\.|[()";]|[^\\()";]+')
_RESULT = re.compile(r" ?(\w+) ?(?:/ ?\d+ ?)?= ?(\w+)")
_DOMAINS = {
    method: re.compile(rf" {property} ?= ?(?:\S*@)?([\w.-]+)")
    for method, property in [
        ("dmarc", r"header\.from"),
        ("dkim", r"header\.[di]"),
        ("spf", r"smtp\.mailfrom"),
    ]
}
_LENIENT = re.compile(r"(?<![\w.])(?:p|policy|policy\.(?:dmarc|published-domain-policy))=none\b")


class Result(NamedTuple):
    method: str
    outcome: str
    domain: str  # that was checked, if it is named
    lenient: bool  # the domain's DMARC policy is "none"


def parse(value: bytes) -> tuple[str, list[Result]]:
    """The id of the server, and what it says."""
    (server, _), *clauses = _clauses(route.text(value, _MAX_HEADER))
    said = []
    for clause, comments in clauses:
        if result := _RESULT.match(clause := " ".join(clause.split())):
            named = _DOMAINS[result[1]].search(clause) if result[1] in _DOMAINS else None
            lenient = bool(_LENIENT.search(f"{clause} {comments}"))
            said.append(Result(result[1], result[2], named[1] if named else "", lenient))
    # OpenDKIM and OpenDMARC can add the queue id: mx.example.org/4F2A1C.
    return "".join(server.split()[:1]).partition("/")[0], said


def of_site(headers: route.Fields, authserv_id: str, *, stamped: bool) -> list[Result]:
    """Each filter of a chain adds a header, on top or just below the server's Received line.

    Those above that line are the site's. Below it, a sender's own come next with nothing to mark
    the change. So there the first is believed, and its neighbours only when they tell of failure.
    """
    said: list[Result] = []
    heard, crossings = False, int(not stamped)
    above = stamped and any(name == b"received" for name, _ in headers)
    for name, value in headers:
        if name == b"received":
            hop = route.hop(value)
            above, crossings = above and hop.local, crossings + _crosses_the_border(hop)
            if heard or crossings > 1:
                break
        elif name == b"authentication-results":
            server, results = parse(value)
            if server == authserv_id.lower():
                known = {result.method for result in said}
                said += [
                    result
                    for result in results
                    if result.method not in known
                    and (above or not heard or result.outcome != "pass")
                ]
                heard = True
    return said


def _crosses_the_border(hop: route.Hop) -> bool:
    return not (hop.nearby or hop.fetched or is_internal(hop))


def is_internal(hop: route.Hop) -> bool:
    """Whether both servers belong to one owner, as within a provider."""
    return "." in hop.name and owner(hop.name)[0] == owner(hop.by)[0]


def _clauses(header: str) -> list[list[str]]:
    """Each with its comments apart. A sender's text appears in comments and in quotes."""
    clauses, depth, quoted = [["", ""]], 0, False
    for piece in _PIECE.findall(header):
        if piece == '"' and not depth:
            quoted = not quoted
        elif piece in ("(", ")") and not quoted:
            depth = max(0, depth + (1 if piece == "(" else -1))
            clauses[-1] = [part + " " for part in clauses[-1]]
        elif piece == ";" and not (depth or quoted):
            clauses.append(["", ""])
        else:
            clauses[-1][bool(depth)] += piece.replace(" ", "_") if quoted else piece
    return clauses
