"""Whether a near copy shares a lesson's label. Anyone can copy a text, so the sender decides."""

from collections.abc import Sequence

from classifier.labels import Proof
from classifier.layers.copies import Taught

_BETTER = 1.0  # log odds by which genuine mail looks better than its clone, at the least
_GOOD = -0.5  # a score under this speaks for the message


def shares_label(lesson: Taught, origin: int, proof: Proof) -> bool:
    """It does if it has the same sender, unless the good side of the two has the better proof."""
    good, bad = (proof, lesson.proof) if lesson.is_spam else (lesson.proof, proof)
    if lesson.is_spam and proof == "forged":
        return True
    outranks = bad == "forged" != good or (good, bad) == ("verified", "unproven")
    return origin == lesson.origin and not outranks


def is_campaign(lessons: Sequence[Taught], below: float, apart: float, proof: Proof) -> bool:
    """Whether a near copy of other senders' lessons is more of the same spam.

    Else it may be the genuine mail, of which the user has reported clones. `apart` is its
    score without what those lessons taught.
    """
    alike = [
        lesson
        for lesson in lessons
        if lesson.proof != "forged"
        and (proof != "verified" or lesson.proof == "verified")
        and below > lesson.below - _BETTER
    ]
    needed = 1 if apart > _GOOD else 2  # senders
    return all(one.is_spam for one in lessons) and len({one.origin for one in alike}) >= needed
