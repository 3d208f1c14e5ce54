"""What a user's past with a sender says of a new message.

The address speaks first, then the thread, then the domain. Forged mail gets nothing, and mail that
could not be verified gets less than mail that was.
"""

from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from classifier.labels import Proof
from classifier.lessons.sightings import GOOD, KEPT, OWN, REPORTED, WRITTEN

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
_CHANGES_OF_MIND = 3  # so many show that both kinds of mail come under one address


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


def of_address(address: str, past: Past, proof: Proof) -> Standing | None:
    verified = proof == "verified"
    if not verified and (OWN, "") in past:  # the address that spam forges most
        return NEUTRAL
    signed = (GOOD, "verified") in past or past.count((KEPT, "verified")) > 1
    given = _given(past, proof, signed)
    reports = len(list(takewhile(REPORTED.__eq__, reversed(given))))
    written = (WRITTEN, "") in past
    if not verified and sum(a != b for a, b in pairwise(given)) >= _CHANGES_OF_MIND + 1:
        return NEUTRAL
    if reports >= _REPORTS:
        # Otherwise a forger could have a friend's mail junked by being reported twice.
        sure = verified or not (written or GOOD in given)
        return Standing(f"mail from {address} was reported as spam", _UNVERIFIED, sure)
    if proof == "unproven" and signed and not {(GOOD, proof), (KEPT, proof)} & {*past}:
        return Standing(f"mail from {address} was always verified, and this is not", _SUSPECT)
    if reports:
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


def of_domain(domain: str, past: Past, proof: Proof) -> Standing | None:
    """Only a past that is all of one kind counts: many domains serve strangers."""
    verified = proof == "verified"
    if not verified and (OWN, "") in past:
        return NEUTRAL
    signed = (GOOD, "verified") in past or (KEPT, "verified") in past
    given, push = _given(past, proof, signed), _VERIFIED_DOMAIN if verified else _DOMAIN
    if REPORTED in given:
        if given.count(REPORTED) < _REPORTS or any(what != REPORTED for what, _ in past):
            return NEUTRAL
        return Standing(f"other mail from {domain} was reported as spam", push)
    if proof == "unproven" and signed:
        return NEUTRAL
    if given:
        return Standing(f"other mail from {domain} was marked as good", -push)
    if (WRITTEN, "") in past:
        return Standing(f"mail was sent to someone at {domain} before", -push)
    return None


def _given(past: Past, proof: Proof, signed: bool) -> list[int]:
    """The lessons that count. A report of mail that may be forged does not touch the real one."""
    doubted: tuple[Proof, ...] = ()
    if proof == "verified":
        doubted = ("unproven", "") if signed else ("unproven",)
    elif not proof and signed:
        doubted = ("unproven",)
    return [
        what for what, then in past if what == GOOD or (what == REPORTED and then not in doubted)
    ]
