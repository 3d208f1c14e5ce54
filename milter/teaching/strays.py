"""Finding mail that lies in the wrong folder because nobody ever moved it.

That is mostly spam among the good mail. The model alone would miss the very spam that harms most
as a ham lesson, and would hold back the good mail that it most needs to learn. So each message is
also compared with the rest of the mailbox: is it more like Junk, and like the other suspects, than
like the mail around it?
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from classifier.corpus.document import Filed
from classifier.corpus.folders import Role
from classifier.corpus.packing import unwrapped
from classifier.features import groups
from classifier.features.extract import SLOTS, Features, extract
from classifier.lessons.sightings import sender_of
from classifier.mail.message import Message
from classifier.models.mail_model import MailModel
from classifier.models.model import Model
from classifier.training.matrix import in_use

_ROUNDS = 3
_ENOUGH_SPAM = 5  # messages to compare with
_MODEL_SHARE = 0.25  # its log odds are about four times as large as a likeness
_CLEARLY_GOOD = -0.5  # a doubt costs one lesson, and a wrong lesson lets in a whole campaign
_TYPICALLY_GOOD = -1.0  # if the usual message is not even this unlike Junk, comparing says nothing
_REGULAR = 3  # messages from one sender that the user has read
_THOUGHT_GOOD = -0.11  # log odds; a blank model, which thinks nothing, gives -0.1
_BEYOND_DOUBT = 6.0  # log odds


class Survey(NamedTuple):
    """What is needed of some messages."""

    features: Features
    log_odds: np.ndarray
    senders: list[str]


def survey(excerpts: Sequence[Message], raws: Sequence[bytes], model: Model) -> Survey:
    if isinstance(model, MailModel):
        features = extract(excerpts, tuple(dict.fromkeys((*model.groups, "origin", "headers"))))
        log_odds = model.weigh(features)
    else:
        features = extract(excerpts, groups.ALL)
        log_odds = model.log_odds([unwrapped(raw) for raw in raws])
    return Survey(features, log_odds, [sender_of(message.headers) for message in excerpts])


def find(places: Sequence[Filed], flagged: Sequence[bool], parts: Sequence[Survey]) -> np.ndarray:
    """Marks those of one mailbox's messages that may well belong under the other label.

    `flagged` says which bear our own verdict of spam.
    """
    junk = np.array([place.role is Role.JUNK for place in places], bool)
    vouched = np.array([place.answered or place.role is Role.SENT for place in places], bool)
    hosted = junk & np.array([place.hosted for place in places], bool)
    log_odds = np.concatenate([part.log_odds for part in parts])
    senders = [sender for part in parts for sender in part.senders]
    # A provider's Junk is mostly its own filter's word, and that junks good mail too.
    misfiled = hosted & (log_odds < _THOUGHT_GOOD)
    junk &= ~misfiled
    vouched |= misfiled
    # In hosted mail nothing has removed the header of a sender who wrote ours.
    ours = [said and not place.hosted for said, place in zip(flagged, places, strict=True)]
    if junk[ours].any():
        vouched[ours] = True  # our verdicts are filed here, so somebody took these out
    opened = Counter(sender for sender, place in zip(senders, places, strict=True) if place.read)
    unwanted = {"", *(sender for sender, spam in zip(senders, junk, strict=True) if spam)}
    regular = np.array([opened[one] >= _REGULAR and one not in unwanted for one in senders], bool)
    open_to_doubt = ~(junk | vouched | (regular & (log_odds < _BEYOND_DOUBT)))
    strays = open_to_doubt & (log_odds > 0)
    compared = _Likeness([part.features for part in parts])
    for _ in range(_ROUNDS):
        spam = junk | strays
        if spam.sum() < _ENOUGH_SPAM or spam.all():
            break
        likeness, before = compared.to(spam), strays
        if np.median(likeness[~spam]) > _TYPICALLY_GOOD:
            break
        strays = open_to_doubt & (likeness + _MODEL_SHARE * log_odds > _CLEARLY_GOOD)
        if (strays == before).all():
            break
    either: np.ndarray = strays | misfiled
    return either


class _Likeness:
    """It renumbers the slots of `parts` in place, so that its tables are small enough to cache."""

    def __init__(self, parts: Sequence[Features]) -> None:
        self._parts = parts
        self._slots, numbers = in_use([part.slots for part in parts], SLOTS)
        for part in parts:
            part.slots = numbers.take(part.slots)

    def to(self, spam: np.ndarray) -> np.ndarray:
        """The mean log ratio of each message's features, the telling ones counting most."""
        counts = np.zeros((len(self._slots), 2), np.float32)
        for places in self._places(spam):
            np.add.at(counts.ravel(), places, np.float32(1))
        ham_total, spam_total = counts.sum(axis=0, dtype=float) + 1
        balance = np.float32(ham_total / spam_total)
        # A message's own features are taken out of the counts, or it would vouch for itself.
        in_ham, in_spam = counts.T
        for_ham = _ratios(np.maximum(in_ham - 1, 0), in_spam, balance)
        table = np.column_stack([for_ham, _ratios(in_ham, np.maximum(in_spam - 1, 0), balance)])
        means = []
        for part, places in zip(self._parts, self._places(spam), strict=True):
            ratios = table.take(places)
            weights = np.abs(ratios)
            told, whole = (
                (part.sums(w) * part.norms()).sum(axis=1) for w in (ratios * weights, weights)
            )
            means.append(told / np.maximum(whole, 1e-9))
        return np.concatenate(means)

    def _places(self, spam: np.ndarray) -> Iterator[np.ndarray]:
        labels = np.split(spam, np.cumsum([len(part.sizes) for part in self._parts])[:-1])
        for part, own in zip(self._parts, labels, strict=True):
            yield 2 * part.slots + own.repeat(np.diff(part.offsets()))


def _ratios(in_ham: np.ndarray, in_spam: np.ndarray, balance: np.float32) -> np.ndarray:
    seen, scaled = in_ham + in_spam, in_spam * balance
    # Robinson's smoothing: a feature that is seldom seen stays near even odds.
    share = (0.25 + seen * scaled / np.maximum(scaled + in_ham, 1e-9)) / (0.5 + seen)
    ratios: np.ndarray = np.log(share / np.maximum(1 - share, 1e-7))
    return ratios
