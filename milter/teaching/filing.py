"""What the place of a message teaches. It holds no storage: each kind of mailbox brings facts."""

from classifier.labels import Label


def of_move(*, junk: bool, was_junk: bool, verdict: str | None, taught: str | None) -> Label | None:
    """For a message that has turned up in a folder. `verdict` is the one that we gave it."""
    if junk == was_junk:
        return None
    if not junk:
        return "ham"
    # It may be there on our own verdict, be it through Sieve or a client's rule.
    return None if verdict == "spam" and taught != "ham" else "spam"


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
