"""One verdict for one user, as the history keeps it."""

from typing import NamedTuple

from classifier.labels import Evidence
from classifier.scoring.verdict import judge

MAILBOX_DOORS = ("watcher", "imap")  # they see mail that another door may have seen
ACTIONS = {
    "deliver": "delivered",
    "defer": "left with the sender, to be tried again",
    "reject": "refused",
    "quarantine": "held by the mail server",
    "junk": "moved to Junk",
    "provider": "put in Junk by the mail provider",
}


class Entry(NamedTuple):
    id: int  # a later entry has a higher one
    time: float
    user: str
    identity: bytes
    door: str
    queue_id: str
    recipient: str  # as the door was given it
    sender: str  # From, decoded
    address: str  # the one address in it, or ""
    subject: str
    message_id: str
    verdict: str  # "ham", "unsure", "spam" or "unscored"
    log_odds: float | None
    action: str  # a key of ACTIONS
    proof: str
    reasons: list[Evidence]  # they add up to the log odds, the heaviest first
    words: list[tuple[str, float]]  # the most telling, with their weights
    taught: str | None = None  # the label that someone gave it later

    @property
    def probability(self) -> float | None:
        return None if self.log_odds is None else judge(self.log_odds).probability

    @property
    def corrected(self) -> bool:
        return self.taught is not None and (self.taught == "spam") != (self.verdict == "spam")


class Score(NamedTuple):
    id: int
    log_odds: float
    verdict: str
    taught: str | None
    by_rule: bool


class Figures(NamedTuple):
    messages: int = 0
    spam: int = 0
    rescued: int = 0  # flagged, and corrected to good mail
    reported: int = 0  # not flagged, and corrected to spam
