"""What a user's past with a sender says of a new message.

The address speaks first, then the thread, then the domain. Mail that fails verification borrows
nothing, and mail that could not be verified gets less than mail that was.
"""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from classifier.labels import Proof
from classifier.lessons.sightings import GOOD, KEPT, MIRRORED, OWN, REPORTED, WRITTEN
from classifier.scoring.authentication import Checks

Past = Sequence[tuple[int, Proof]]  # what happened to a name, oldest first

# In log odds.
_PLAINLY_GOOD = -2.0
_MARGIN = 0.5  # beyond the threshold
_UNVERIFIED = 8.0  # the most that an address moves a score when anyone could have written it
_THREAD = 6.0
_DOMAIN = 1.0
_VERIFIED_DOMAIN = 3.0
_SUSPECT = 2.0
_REPORTS = 2
_TURNS = 4  # so many changes of label show that both kinds of mail come under one address


class Standing(NamedTuple):
    text: str
    push: float  # the most that it adds; negative for a good sender
    decides: bool = False  # whether it takes the score past the threshold, however far that is

    def applied(self, below: float, line: float) -> float:
        """`line` is the threshold in log odds. No score is moved further than is needed."""
        if self.push < 0:
            moved = max(below + self.push, min(below, _PLAINLY_GOOD))
            return min(moved, line - _MARGIN) if self.decides else moved
        enough = max(below, line + _MARGIN)
        return enough if self.decides else min(below + self.push, enough)


NEUTRAL = Standing("", 0.0)  # the past is mixed, so no wider one is asked


def has_failed(checks: Checks) -> bool:
    """Whether a check failed, though the sender's domain does not disown such mail."""
    return checks.proof == "unproven" and any(
        term.group == "authentication" and (term.weight > 0 or term.text == "dmarc=unsigned")
        for term in checks.terms
    )


def always_signed(past: Past) -> bool:
    return _signs(past) and not {(GOOD, "unproven"), (KEPT, "unproven")} & {*past}


def of_address(address: str, past: Past, proof: Proof, failed: bool) -> Standing | None:
    verified = proof == "verified"
    if not verified and (OWN, "") in past:  # the address that spam forges most
        return NEUTRAL
    given = _given(past, proof, _signs(past))
    reports = list(takewhile(GOOD.__ne__, reversed(given)))
    written = (WRITTEN, "") in past
    if not verified and sum((a == GOOD) != (b == GOOD) for a, b in pairwise(given)) >= _TURNS:
        return NEUTRAL
    if reports.count(REPORTED) >= _REPORTS:
        # Otherwise a forger could have a friend's mail junked by being reported twice.
        sure = verified or not (written or GOOD in given)
        return Standing(f"mail from {address} was reported as spam", _UNVERIFIED, sure)
    if proof == "unproven" and always_signed(past):
        return Standing(f"mail from {address} was always verified, and this is not", _SUSPECT)
    if reports or (failed and (GOOD, "unproven") not in past):
        return NEUTRAL
    if given:
        sure = verified or (GOOD, "") in past or (GOOD, "unproven") in past
        return Standing(f"mail from {address} was marked as good", -_UNVERIFIED, sure)
    if written:
        return Standing(f"mail was sent to {address} before", -_UNVERIFIED, verified)
    return None


def of_thread(past: Past) -> Standing | None:
    """Always bounded, because list archives publish Message-IDs."""
    return Standing("it answers a message that was sent from here", -_THREAD) if past else None


def of_domain(domain: str, past: Past, proof: Proof, failed: bool) -> Standing | None:
    """Only a past that is all of one kind counts: many domains serve strangers."""
    verified = proof == "verified"
    if not verified and (OWN, "") in past:
        return NEUTRAL
    signed = (GOOD, "verified") in past or (KEPT, "verified") in past
    given, push = _given(past, proof, signed), _VERIFIED_DOMAIN if verified else _DOMAIN
    if any(what != GOOD for what in given):
        if given.count(REPORTED) < _REPORTS or any(what != REPORTED for what, _ in past):
            return NEUTRAL
        return Standing(f"other mail from {domain} was reported as spam", push)
    if failed or (proof == "unproven" and signed):
        return NEUTRAL
    if given:
        return Standing(f"other mail from {domain} was marked as good", -push)
    if (WRITTEN, "") in past:
        return Standing(f"mail was sent to someone at {domain} before", -push)
    return None


def _signs(past: Past) -> bool:
    return (GOOD, "verified") in past or past.count((KEPT, "verified")) > 1


def _given(past: Past, proof: Proof, signed: bool) -> list[int]:
    """The lessons that count. A report of mail that may be forged does not touch the real one."""
    doubted: tuple[Proof, ...] = ()
    if proof == "verified":
        doubted = ("unproven", "") if signed else ("unproven",)
    elif not proof and signed:
        doubted = ("unproven",)
    return [
        what
        for what, then in past
        if what == GOOD or (what in (REPORTED, MIRRORED) and then not in doubted)
    ]
