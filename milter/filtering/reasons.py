"""A term of a score as a plain sentence, for `explain`, `history` and the web page."""

import re

from classifier.features.groups import SIGNS, UNSHOWN
from classifier.features.sentences import SENTENCES
from classifier.labels import Evidence
from classifier.scoring import authentication

_PARTS = {
    "text": "The wording",
    "body": "The wording",
    "opening": "The way it begins",
    "subject": "The subject",
    "origin": "Who it is from and to",
    "headers": "The way it was sent",
} | dict.fromkeys(UNSHOWN, "Text that is attached or hidden")
_RULE = re.compile(r"the (user|site)'s rule: (allow|block) (.*)")
_LESSONS = {"site": "mail that was taught for everyone", "user": "mail that you have filed"}


def sentence(term: Evidence) -> str:
    """It may hold a sender's text."""
    side = "spam" if term.weight > 0 else "good mail"
    if term.group in ("authentication", "blocklist"):
        return authentication.sentence(term)
    if term.group in _LESSONS:
        return f"Going by {_LESSONS[term.group]}, it is more like {side}."
    if term.group in SIGNS and term.text in SENTENCES:
        return SENTENCES[term.text]
    if term.group in _PARTS:
        return f"{_PARTS[term.group]} is like that of {side}."
    if term.group == "prior":
        return f"All else together leans towards {side}."
    if rule := term.group == "rule" and _RULE.fullmatch(term.text):
        whose = "Your rule" if rule[1] == "user" else "A rule of the site"
        return f"{whose} {rule[2]}s {rule[3]}."
    if term.group == "test":
        return "It holds the string with which spam filters are tested."
    return term.text[:1].upper() + term.text[1:].removesuffix(".") + "."
