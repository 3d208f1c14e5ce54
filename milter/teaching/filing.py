"""What people's handling of their mail teaches: moves, junk keywords, and mail that is left alone.

It holds no storage and no clock. Each kind of mailbox brings facts, and gets a label or None.
Doubt teaches nothing. Throughout, `verdict` is the one that we gave the message, and `taught` is
the lesson that somebody has given for it; an inferred lesson counts only where stated.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from classifier.corpus.folders import Role
from classifier.labels import Label
from classifier.mail import head, verdicts

# Between the two halves of a move: mutt deletes the original only when it leaves the folder.
MOVE_SECONDS = 3600
_REVERSAL_SECONDS = 120  # the same, for a move that would reverse the user's own report
# Wait until a folder's intake from Junk has paused for this long, and then judge it as a whole.
QUIET_SECONDS = 1.0
DELIVERY_SECONDS = 5  # for one delivery to reach all the folders that a rule names
_FEW = 5  # messages that may go from Junk to any folder and still look hand-picked
# Mail is inferred to be good only below the first probability, and spam only above the second.
# The first is past even odds, or a blank model that has met only spam would never learn any ham.
_SURELY_HAM, _SURELY_SPAM = 0.55, 0.9
_JUNK_WORDS = frozenset({"$junk", "junk"})
_NOT_JUNK_WORDS = frozenset({"$notjunk", "notjunk", "nonjunk"})
_TRACE = re.compile(rb"(?im)^(Received|Delivered-To|X-Original-To):(.*(?:\n[ \t].*)*)")
_SUBMITTED = re.compile(rb"(?i)\swith\s+(?:(?:E|UTF8)SMTPS?A|HTTP|HTTPREST|mapi)\b")

# Who put a copy in its folder. "other" is a provider's filter, a delivery, or a restored backup.
Mover = Literal["user", "hamwise", "other"]


class Copy(NamedTuple):
    """One stay of a message in one folder. Views, such as All Mail, may be left out."""

    role: Role
    inbox: bool
    came: float  # when it was first seen there; 0 if it was there before we looked
    left: float | None = None  # when it was found to be gone, or marked as deleted
    by: Mover = "user"  # unless it is known that it was not


class Intake(NamedTuple):
    """Counts for one folder. What has gone from a folder counts for a month or so."""

    from_junk: int  # messages that came to it after Junk
    own: int  # its other messages
    passed_over: int  # messages in Junk that did not come to it

    @property
    def is_bin(self) -> bool:
        """People pick a few out of Junk. What takes it wholesale is a bin, whatever its name."""
        return self.from_junk > _FEW and (
            self.from_junk > self.own or 3 * self.from_junk > self.passed_over
        )


class Flags(NamedTuple):
    read: bool = False
    handled: bool = False  # answered or flagged
    junk: bool = False  # a client's keyword says so
    not_junk: bool = False

    @classmethod
    def of(cls, flags: Iterable[str]) -> "Flags":
        """From IMAP's flags and keywords, such as "\\Seen" and "$Junk"."""
        words = {flag.lower() for flag in flags}
        return cls(
            read="\\seen" in words,
            handled=not words.isdisjoint(("\\answered", "\\flagged")),
            junk=not words.isdisjoint(_JUNK_WORDS),
            not_junk=not words.isdisjoint(_NOT_JUNK_WORDS),
        )


def is_report(
    copy: Copy, earlier: Sequence[Copy], *, verdict: str | None, taught: str | None
) -> bool:
    """Whether a copy that has just turned up teaches spam.

    `earlier` is oldest first. Here `taught` may be an inferred lesson, which a move must replace.
    """
    if copy.role is not Role.JUNK or copy.by != "user":
        return False
    # It may be there on our own verdict, be it through Sieve or a client's rule.
    if verdict == "spam" and taught != "ham":
        return False
    # Out of Junk and back says nothing, unless the way out was a rescue.
    for stay in reversed(earlier):
        if stay.role is Role.JUNK:
            return False
        if stay.role.wanted and (taught == "ham" or stay.by == "hamwise"):
            return True
    return True


def is_rescue(copy: Copy, earlier: Sequence[Copy], *, taught: str | None) -> bool:
    """Whether the message has left Junk for this copy's folder, which then teaches ham.

    Ask when a copy turns up, and again when an earlier one leaves: a copy alone is no rescue.
    Where the folder `needs_proof`, teach only if its Intake is not that of a bin, and forget
    those lessons if it becomes so later.
    """
    junk = [at for at, stay in enumerate(earlier) if stay.role is Role.JUNK]
    if not junk or not copy.role.wanted or copy.by != "user" or taught == "ham":
        return False
    first, since = earlier[0], earlier[junk[-1] + 1 :]
    left = [time for at in junk if (time := earlier[at].left) is not None]
    # It may as well have come from a copy that the user did not make.
    if not left or any(s.by != "user" and (s.inbox or s.left is not None) for s in since):
        return False

    def is_twin(stay: Copy) -> bool:
        """A rule delivered it to two folders, and the two copies stood side by side."""
        return stay.came - first.came < DELIVERY_SECONDS < max(left) - stay.came

    # It may have rested in Trash on the way.
    left += [s.left for s in since if s.left is not None and not is_twin(s)]
    near = _REVERSAL_SECONDS if taught == "spam" else MOVE_SECONDS
    return not is_twin(copy) and any(abs(time - copy.came) < near for time in left)


def needs_proof(copy: Copy) -> bool:
    """Whether only a name that we do not know says that wanted mail lives in its folder."""
    return copy.role is Role.ORDINARY and not copy.inbox


def of_keywords(before: Flags, after: Flags, role: Role, verdict: str | None) -> Label | None:
    """For a copy whose flags have changed where it lies. Keywords that came with it say nothing.

    Thunderbird and Apple Mail set the same keywords for their own filters' verdicts as for the
    user's. Their filters judge a message once, when it is new, and not in Junk.
    """
    if after.junk == after.not_junk or (before.junk, before.not_junk) == after[2:]:
        return None
    overruled = before.not_junk if after.junk else before.junk
    if role is Role.JUNK:
        # Clients mark whatever lies in Junk, so only a change of mind says spam there.
        return "ham" if after.not_junk else "spam" if overruled else None
    if not role.wanted:
        return None
    if after.junk:
        return "spam" if overruled or after.read else None
    # A client passes nearly all mail as not junk, even what was read elsewhere.
    return "ham" if overruled or (before.read and verdict == "spam") else None


def is_ripe(
    copy: Copy, flags: Flags, *, moved: bool, noticed_for: float | None, settle_after: float
) -> bool:
    """Whether a copy has been left alone for long enough to ask `of_settled`, which is done once.

    `moved`: it came from another folder. `noticed_for`: the seconds since the user first showed
    a sign of life in this mailbox after the copy came, or since the copy was read if that is
    later; None if there was no such sign. Reading, answering, flagging, moving and sending mail
    are signs of life. Fetching and expunging are not, since programs do that by themselves.
    """
    if noticed_for is None or copy.left is not None:
        return False
    if copy.role is Role.JUNK:
        return noticed_for >= settle_after and not flags.handled
    if not copy.role.wanted or flags.junk:
        return False
    archived = moved and copy.role is Role.ARCHIVE and copy.by == "user"
    return flags.handled or (flags.read and (archived or noticed_for >= settle_after))


def of_settled(
    copy: Copy, others: Sequence[Copy], flags: Flags, probabilities: Sequence[float]
) -> Label | None:
    """The lesson to infer from a ripe copy. Do not ask about one in a bin (see Intake).

    `probabilities` are of spam: today's, with the user's lessons, and the one that it was filed
    by, if there was one. Silence confirms a sure verdict, but does not settle a close one: it
    may only mean that nobody looked in Junk, or that nobody reports spam.
    """
    if copy.role is Role.JUNK:
        kept = any(other.role.wanted and other.left is None for other in others)
        return "spam" if not kept and min(probabilities) >= _SURELY_SPAM else None
    if any(other.role is Role.JUNK for other in others):
        return None  # it was either rescued, which is a lesson already, or copied
    return "ham" if flags.handled or max(probabilities) < _SURELY_HAM else None


def of_resting(
    *, junk: bool, unread: bool, verdict: str | None, taught: str | None
) -> Label | None:
    """For a message of which nobody saw how it came to its folder."""
    # Where there is a lesson already, the user has moved the message back.
    judged = verdict in ("ham", "unsure", "spam") and not taught
    # Flagged, but not moved for want of a rule: until it is read, nobody has rescued it.
    if judged and ((verdict == "spam") == junk or (verdict == "spam" and unread)):
        return None
    return "spam" if junk else "ham"


def is_own(raw: bytes) -> bool:
    """Whether the user wrote a message that lies in Sent. A rule may file incoming mail there."""
    trace = _TRACE.findall(raw, *head.span(raw))
    if len(trace) > 1 or verdicts.mark(raw):
        return False
    # Some providers keep the line in which they took it from the user.
    return all(name.lower() == b"received" and _SUBMITTED.search(text) for name, text in trace)
