"""Senders' text, times and verdicts in the form in which the page shows them."""

import re
from datetime import date, datetime, tzinfo
from typing import NamedTuple

from milter.filtering.history.entry import Entry

# Control characters, halves of surrogate pairs, and the marks that reverse the order of letters.
_UNSHOWN = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_VERDICTS = {"ham": "Good", "unsure": "Unsure", "spam": "Spam", "unscored": "Not checked"}
_LABELS = {"ham": "Marked not spam", "spam": "Marked as spam"}


class Sender(NamedTuple):
    name: str
    address: str


class Standing(NamedTuple):
    """What a message counts as now: a person's word, or else the filter's."""

    kind: str
    text: str


def shown(text: str) -> str:
    """The templates escape markup. This takes out what could disguise the text around it."""
    return _UNSHOWN.sub(" ", text).strip()


def sender(entry: Entry) -> Sender:
    """The address is the one that rules and lessons go by, whatever the name pretends."""
    whole = shown(entry.sender)
    if not entry.address:
        return Sender("", whole)
    name = whole.rpartition("<")[0].strip(' "')
    # On a narrow screen, a name that poses as an address would push the true one out of sight.
    return Sender("" if "@" in name else name, shown(entry.address))


def standing(entry: Entry) -> Standing:
    if entry.taught:
        return Standing(entry.taught, _LABELS[entry.taught])
    return Standing(entry.verdict, _VERDICTS[entry.verdict])


def subject(entry: Entry) -> str:
    return shown(entry.subject) or "(no subject)"


def chance(probability: float) -> str:
    """Never "0%" or "100%": the filter is never that sure."""
    if 0.01 <= probability <= 0.99:
        return f"{probability:.0%}"
    return "under 1%" if probability < 0.01 else "over 99%"


def counted(count: int, noun: str = "message") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def local(time: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(time).astimezone(zone)


def short_day(day: date) -> str:
    return f"{day.day} {day:%b}"


def day_name(moment: datetime) -> str:
    days_ago = (datetime.now(moment.tzinfo).date() - moment.date()).days
    return {0: "Today", 1: "Yesterday"}.get(days_ago, f"{moment:%A} {moment.day} {moment:%B}")


FILTERS = {
    function.__name__: function
    for function in (shown, sender, standing, subject, chance, counted, local, short_day, day_name)
} | {"number": "{:,}".format}
