"""What a door jots down of a verdict, and turning many such notes into entries.

A door has microseconds to spare, so a note is plain values, and all the work comes later. The
start of the text in a note serves to find the telling words, and never reaches a disk.
"""

import marshal
import time
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from classifier.features.extract import Features, body_words
from classifier.features.groups import SIGNS
from classifier.labels import Evidence
from classifier.lessons import hashed
from classifier.lessons.addresses import author
from classifier.lessons.users import Users
from classifier.mail import mime
from classifier.mail.decoding import header_text
from classifier.mail.identity import identity
from classifier.models.mail_model import MailModel
from classifier.models.model import Model
from milter.filtering.history.entry import Entry
from milter.filtering.history.writing import Judged, Moved
from milter.filtering.screening import Screened

_TEXT = 1000  # characters
_LINE = 300  # characters of a header
_WORDS = 8
_DULL = frozenset(
    "the and you your for this that with are was from have http https www com".split()
)
_LIGHT = 0.05  # log odds: a lighter reason goes with the rest
_MAX_RECIPIENTS = 1000


class _Note(NamedTuple):
    time: float
    door: str
    id: str
    user: str
    recipients: Sequence[str]
    identity: bytes
    action: str
    sender: bytes
    subject: bytes
    message_id: bytes
    verdict: str = "unscored"
    log_odds: float | None = None
    proof: Any = ""
    text: str = ""
    later_terms: Sequence[tuple[str, str, float]] = ()
    groups: tuple[str, ...] = ()
    sizes: Sequence[int] = ()
    slots: bytes = b""


def of_verdict(screened: Screened, when: float | None = None) -> bytes:
    scores, row, verdict = screened.scores, screened.row, screened.outcome.verdict
    message = scores and scores.mail.messages[row]
    headers = message.headers if message else mime.parse(screened.raw).headers
    note: tuple[Any, ...] = (
        when or time.time(),
        screened.door,
        screened.id,
        screened.user,
        list(screened.recipients[:_MAX_RECIPIENTS]),
        screened.identity or identity(scores.mail.raws[row] if scores else screened.raw),
        screened.outcome.action,
        headers.get(b"from", b""),
        headers.get(b"subject", b""),
        headers.get(b"message-id", b""),
    )
    if scores and message and verdict:
        features, later = scores.mail.features, list(map(tuple, scores.after_the_model(row)))
        sizes = features.sizes[: row + 1].tolist()
        end = sum(map(sum, sizes))
        slots = features.slots[end - sum(sizes[row]) : end].data
        note += verdict.verdict, verdict.log_odds, message.proof, message.text[:_TEXT], later
        note += features.groups, sizes[row], slots
    return marshal.dumps(note)


def of_filing(user: str, identity: bytes, action: str) -> bytes:
    return marshal.dumps((user, identity, action))


def news(notes: Sequence[bytes], model: Model, users: Users) -> list[Judged | Moved]:
    found: list[Judged | Moved] = []
    values = map(marshal.loads, notes)
    read = (Moved(*one) if len(one) == len(Moved._fields) else _Note(*one) for one in values)
    for _, alike in groupby(read, lambda note: isinstance(note, _Note) and note.groups):
        some = list(alike)
        judged = [note for note in some if isinstance(note, _Note)]
        found += _judged(judged, model, users) + [one for one in some if isinstance(one, Moved)]
    return found


def _judged(notes: list[_Note], model: Model, users: Users) -> list[Judged | Moved]:
    """For notes that have the same groups of features, or none."""
    senders = [_line(note.sender) for note in notes]
    packed = [b""] * len(notes)
    terms: list[list[Evidence]] = [[] for _ in notes]
    words: list[list[tuple[str, float]]] = [[] for _ in notes]
    if notes and notes[0].groups:
        slots = np.frombuffer(b"".join([note.slots for note in notes]), np.uint32)
        features = Features(notes[0].groups, slots, np.array([note.sizes for note in notes]))
        packed = hashed.pack(features, [note.proof for note in notes], senders)
        if isinstance(model, MailModel) and set(model.groups) <= set(features.groups):
            terms, words = _model_terms(features, model), _telling_words(notes, features, model)
    found: list[Judged | Moved] = []
    for note, sender, own, telling, blob in zip(notes, senders, terms, words, packed, strict=True):
        entry = Entry(
            id=0,
            time=note.time,
            user=note.user,
            identity=note.identity,
            door=note.door,
            queue_id=_plain(note.id),
            recipient="",
            sender=sender,
            address=author({b"from": note.sender}),
            subject=_line(note.subject),
            message_id=_line(note.message_id),
            verdict=note.verdict,
            log_odds=note.log_odds,
            action=note.action,
            proof=note.proof,
            reasons=_reasons(note, own),
            words=telling,
        )
        whose = {users.name(one): one for one in note.recipients}
        entries = [entry._replace(user=user, recipient=_plain(to)) for user, to in whose.items()]
        found.append(Judged(entries or [entry], blob))
    return found


def _model_terms(features: Features, model: MailModel) -> list[list[Evidence]]:
    """Each sign, and each other group as a whole."""
    groups = [(at, group) for at, group in enumerate(features.groups) if group not in SIGNS]
    rows = model.shares(features).tolist()
    return [
        signs + [Evidence(group, "", shares[at]) for at, group in groups if shares[at]]
        for signs, shares in zip(model.sign_terms(features, rows), rows, strict=True)
    ]


def _reasons(note: _Note, of_model: list[Evidence]) -> list[Evidence]:
    if note.log_odds is None:
        return []
    terms = [*of_model, *map(Evidence._make, note.later_terms)]
    kept = [Evidence(g, t, round(weight, 3)) for g, t, weight in terms if abs(weight) >= _LIGHT]
    kept.append(Evidence("prior", "", round(note.log_odds - sum([t.weight for t in kept]), 3)))
    return sorted(kept, key=lambda term: -abs(term.weight))


def _telling_words(
    notes: list[_Note], features: Features, model: MailModel
) -> list[list[tuple[str, float]]]:
    words: list[dict[str, float]] = [{} for _ in notes]
    if "body" in model.groups:
        text, starts, ends, rows, slots = body_words([note.text.encode() for note in notes])
        weights = model.weights(slots) * features.norms()[:, features.groups.index("body")][rows]
        sizes = np.abs(weights) * (ends - starts > 2)
        strong = np.flatnonzero(sizes > sizes.sum() / max(len(sizes), 1))
        strong = strong[np.argsort(rows[strong] - sizes[strong] / (2 * sizes.max(initial=1)))]
        ranks = np.arange(len(strong)) - rows[strong].searchsorted(rows[strong])
        chosen = strong[ranks < _WORDS]
        columns = rows[chosen], starts[chosen], ends[chosen], weights[chosen].round(3)
        for row, start, end, weight in zip(*(one.tolist() for one in columns), strict=True):
            # Not what has digits, or is long: it may be a code or a password.
            word = text[start:end].decode(errors="replace")
            if word.isalpha() and len(word) < 25 and word.lower() not in _DULL:
                words[row][word] = weight
    return [list(found.items()) for found in words]


def _line(value: bytes) -> str:
    return header_text(value[: 5 * _LINE]).strip()[:_LINE]


def _plain(text: str) -> str:
    """Bytes that were not UTF-8 arrive as surrogates, which no store takes."""
    return text[:_LINE].encode(errors="replace").decode()
