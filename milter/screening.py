"""What every door does with a message: score it, choose an action and write our headers.

`screen` never raises: a message that cannot be scored is passed on marked, or deferred, as
`on_error` says. The pipe filter imports this once per message, so imports stay light.
"""

import hmac
import math
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from classifier import model
from classifier.lessons.users import Users
from classifier.scorer import Scorer
from classifier.verdict import Verdict
from milter import seal, tagging
from milter.settings import Settings
from milter.tagging import Action
from milter.tagging import Outcome as Outcome

# SpamAssassin's usual threshold. Rules in Exim, Sieve and mail clients compare scores with it.
REQUIRED = 5.0
_LARGE = 256 * 1024  # bytes; a smaller message is scored sooner than a thread could take it
_MAX_BATCH = 16
_SEALED = re.compile(rb"(?im)^X-Hamwise:\s*(ham|unsure|spam);\s*probability=\S+;\s*seal=(\w{24})")


class Screened(NamedTuple):
    door: str
    id: str
    outcome: Outcome
    seconds: float
    user: str
    size: int
    error: Exception | None  # why the message is unscored


class _Setup(NamedTuple):
    """All that a reload replaces, so that a message sees the old or the new, never a mixture."""

    settings: Settings
    scorer: Scorer
    users: Users
    topics: model.Model | None
    key: bytes | None


class _Job(NamedTuple):
    raw: bytes
    recipients: Sequence[str]
    door: str
    id: str
    seal_for: str | None = ""


class _Batch(NamedTuple):
    jobs: list[_Job]
    results: list[Screened]  # filled by whichever job's caller wakes first


class Screener:
    """One for each process. Raises HamwiseError if a model is bad."""

    def __init__(self, settings: Settings) -> None:
        self.observers: list[Callable[[Screened], None]] = []
        self._batch = _Batch([], [])
        self.reload(settings)

    @property
    def settings(self) -> Settings:
        return self._setup.settings

    @property
    def scorer(self) -> Scorer:
        return self._setup.scorer

    @property
    def users(self) -> Users:
        return self._setup.users

    def reload(self, settings: Settings) -> None:
        """If this raises, the old settings and models stay in force."""
        scorer, users = settings.scorer(model.load(settings.model)), settings.users()
        topics = model.load(settings.topic_model) if settings.topic_model else None
        self._setup = _Setup(settings, scorer, users, topics, seal.load_key(settings.state))

    def screen(
        self, raw: bytes, recipients: Sequence[str] = (), *, door: str, id: str = ""
    ) -> Outcome:
        """`recipients` are addresses or user names; with none, the site's lessons alone count."""
        return self._report(_screen(self._setup, [_Job(raw, recipients, door, id)])[0])

    async def screen_async(
        self,
        raw: bytes,
        recipients: Sequence[str] = (),
        *,
        door: str,
        id: str = "",
        seal_for: str | None = "",
    ) -> Outcome:
        """As `screen`, but a large message does not hold up the event loop.

        The seal holds in the mailbox of the user `seal_for`, or in all. It reads the whole
        message, so a caller that will not tag it gives None.
        """
        import asyncio

        job = _Job(raw, recipients, door, id, seal_for)
        if len(raw) > _LARGE:
            return self._report((await asyncio.to_thread(_screen, self._setup, [job]))[0])
        # Messages that arrive in one turn of the loop share the fixed cost of numpy's calls.
        if len(self._batch.jobs) >= _MAX_BATCH:
            self._batch = _Batch([], [])
        batch, place = self._batch, len(self._batch.jobs)
        batch.jobs.append(job)
        await asyncio.sleep(0)
        if not batch.results:
            if batch is self._batch:
                self._batch = _Batch([], [])
            batch.results.extend(_screen(self._setup, batch.jobs))
        return self._report(batch.results[place])

    def sealed_verdict(self, raw: bytes, user: str = "") -> str | None:
        """The verdict that one of our doors gave this very message. A sender cannot forge it."""
        key, (start, end) = self._setup.key, tagging.head_span(raw)
        if key is None or not (mark := _SEALED.search(raw[start:end])):
            return None
        verdict = mark[1].decode()
        seals = (
            seal.seal(key, raw, verdict, holder).encode() for holder in dict.fromkeys(("", user))
        )
        return verdict if any(hmac.compare_digest(mark[2], one) for one in seals) else None

    def _report(self, screened: Screened) -> Outcome:
        for observer in self.observers:
            with suppress(Exception):  # a full log disk must not stop the mail
                observer(screened)
        return screened.outcome


def unscored(settings: Settings) -> Outcome:
    action: Action = "defer" if settings.on_error == "defer" else "deliver"
    return Outcome(None, action, [("X-Hamwise", "unscored")], "")


def points(verdict: Verdict, threshold: float) -> float:
    """The log odds on SpamAssassin's scale: moved so that spam starts at exactly REQUIRED."""
    threshold = min(max(threshold, 0.5), 1 - 1e-16)
    score = round(verdict.log_odds - math.log(threshold / (1 - threshold)) + REQUIRED, 1)
    # Exim judges by the number alone, so rounding must not carry it over the line.
    low, high = (REQUIRED, 999.9) if verdict.verdict == "spam" else (-999.9, REQUIRED - 0.1)
    return min(max(score, low), high) + 0.0  # adding zero turns -0.0 into 0.0


def _screen(setup: _Setup, jobs: list[_Job]) -> list[Screened]:
    started, failure = time.perf_counter(), None
    users = [""] * len(jobs)
    try:
        users = [setup.users.for_recipients(job.recipients) for job in jobs]
        verdicts = {}
        for user in set(users):
            raws = [job.raw for job, owner in zip(jobs, users, strict=True) if owner == user]
            verdicts[user] = iter(setup.scorer.verdicts(raws, user))
        outcomes = [
            _scored(setup, job, next(verdicts[user])) for job, user in zip(jobs, users, strict=True)
        ]
    except Exception as error:
        if len(jobs) > 1:  # one bad message must not cost the others their scores
            return [_screen(setup, [job])[0] for job in jobs]
        outcomes, failure = [unscored(setup.settings)], error
    seconds = time.perf_counter() - started
    return [
        Screened(job.door, job.id, outcome, seconds, user, len(job.raw), failure)
        for job, outcome, user in zip(jobs, outcomes, users, strict=True)
    ]


def _scored(setup: _Setup, job: _Job, verdict: Verdict) -> Outcome:
    if not math.isfinite(verdict.log_odds):
        raise ValueError("the score is not a number")
    raw, settings, spam = job.raw, setup.settings, verdict.verdict == "spam"
    subject_tag = settings.subject_tag if spam else ""
    mark = f"{verdict.verdict}; probability={verdict.probability:.6f}"
    if job.seal_for is not None and setup.key:
        # The seal is checked on the delivered copy, which has the tagged Subject.
        sent = tagging.tag(raw, Outcome(None, "deliver", [], subject_tag)) if subject_tag else raw
        mark += f"; seal={seal.seal(setup.key, sent, verdict.verdict, job.seal_for)}"
    score = points(verdict, settings.threshold)
    headers = [
        ("X-Spam-Flag", "YES" if spam else "NO"),
        ("X-Spam-Status", f"{'Yes' if spam else 'No'}, score={score} required={REQUIRED}"),
        ("X-Hamwise", mark),
    ]
    if setup.topics:
        topic = setup.topics.classes[int(setup.topics.scores([raw])[0].argmax())]
        headers.append(("X-Hamwise-Topic", tagging.header_safe(topic)))
    return Outcome(verdict, _action(settings, verdict.probability), headers, subject_tag)


def _action(settings: Settings, probability: float) -> Action:
    if settings.reject_above is not None and probability > settings.reject_above:
        return "reject"
    if settings.quarantine_above is not None and probability > settings.quarantine_above:
        return "quarantine"
    return "deliver"
