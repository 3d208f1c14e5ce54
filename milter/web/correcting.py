"""Not spam and Spam: teach, move what can be reached, say what was done, and undo it all."""

from collections import Counter
from functools import partial
from typing import Literal, NamedTuple

from classifier.lessons.lesson import Lesson
from classifier.mail.verdicts import Mark
from milter.filtering import activity
from milter.filtering.history import writing
from milter.filtering.history.entry import Entry
from milter.mailboxes import moving
from milter.web.notices import Undo
from milter.web.site import Site
from milter.web.wording import counted

Place = Literal[
    "moved", "back", "refiled", "there", "unreachable", "failed", "reject", "quarantine", "defer"
]

_PLACES: dict[Place, str] = {
    "moved": "{It} {was} moved to {folder}.",
    "back": "{It} {was} moved back.",
    "refiled": "{It} {was} filed anew since, and that stands.",
    "there": "{It} {was} {lying}.",
    "unreachable": "{It} cannot be moved from here: use your mail program for that.",
    "failed": "{It} could not be moved just now: use your mail program for that.",
    "reject": "{It} {was} refused on arrival, so only the sender can send {them} again.",
    "quarantine": "{It} {was} held by the mail server, and your admin can release {them}.",
    "defer": "{It} {was} left with the sender, who will try again.",
}
_NEVER_DELIVERED: tuple[Place, ...] = ("reject", "quarantine", "defer")


class Step(NamedTuple):
    """What was done with one message, and what stood before."""

    entry: Entry
    earlier: Lesson | None
    taught: bool
    place: Place


def correct(site: Site, entries: list[Entry], label: str) -> tuple[str, str, Undo]:
    """A headline, the details, and the way back."""
    steps = [_correct(site, entry, label) for entry in entries]
    what = "spam" if label == "spam" else "not spam"
    title = f"Marked {counted(len(steps))} as {what}." if steps[1:] else f"Marked as {what}."
    details = [_learning(steps)]
    for place, count in Counter(step.place for step in steps).items():
        if label == "ham" or place not in _NEVER_DELIVERED:
            details.append(_placing(place, count, len(steps), to_junk=label == "spam"))
    return title, " ".join(details), partial(_undo, site, steps, label)


def _correct(site: Site, entry: Entry, label: str) -> Step:
    earlier = site.teacher.lesson_of(entry.user, entry.identity)
    # A lesson from the whole message is worth more than one from its hashed features.
    known = earlier is not None and not earlier.inferred and earlier.label == label
    packed = None if known else site.history.features(entry.id)
    if packed:
        site.teacher.correct(entry.user, label, entry.identity, packed, entry.address)
    elif earlier and not known:
        site.teacher.restore([earlier._replace(label=label, inferred=False, sender=entry.address)])
    else:
        _note(site, entry, label)
    if not known and (packed or earlier):
        mark = Mark(entry.verdict, entry.probability)
        activity.count_corrections(site.screener.settings.state, label, [mark])
    return Step(entry, earlier, bool(packed or earlier), _move(site, entry, label == "spam"))


def _undo(site: Site, steps: list[Step], label: str) -> str:
    places = Counter[Place]()
    # Backwards, since two entries can be two deliveries of one message, which has one lesson.
    for entry, earlier, taught, place in reversed(steps):
        if taught and site.teacher.label_of(entry.user, entry.identity) != label:
            places["refiled"] += 1
            continue
        if earlier:
            site.teacher.restore([earlier._replace(sender=entry.address)])
        else:
            site.teacher.forget_identities(entry.user, [entry.identity])
            if entry.taught:
                _note(site, entry, entry.taught)
        if place == "moved":
            now = _move(site, entry, label != "spam")
            places["back" if now == "moved" else now] += 1
    back = [_placing(*counts, len(steps), to_junk=label != "spam") for counts in places.items()]
    return " ".join(back)


def _note(site: Site, entry: Entry, label: str) -> None:
    """For a label that no lesson of this user carries. The teacher notes all others."""
    writing.note_lessons(site.screener.settings, entry.user, [entry.identity], label)


def _move(site: Site, entry: Entry, to_junk: bool) -> Place:
    for place in _NEVER_DELIVERED:
        if entry.action == place:
            return place
    return moving.move(site.screener.settings, entry, to_junk)


def _learning(steps: list[Step]) -> str:
    taught = sum(step.taught for step in steps)
    if taught == len(steps):
        return f"The filter has learned from {'them' if steps[1:] else 'it'}."
    if taught:
        return f"The filter has learned from {taught}; too little was kept of the rest."
    return "Too little was kept for the filter to learn from."


def _placing(place: Place, count: int, total: int, *, to_junk: bool) -> str:
    one = count == 1
    return _PLACES[place].format(
        It=count if count < total else "It" if one else "They",
        was="was" if one else "were",
        them="it" if one else "them",
        lying="in Junk already" if to_junk else "not in Junk, so nothing had to move",
        folder="Junk" if to_junk else "the inbox",
    )
