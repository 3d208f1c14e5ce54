"""What every door does with a message: score it, choose an action and write our headers.

`screen` never raises: a message that cannot be scored is passed on marked, or deferred, as
`on_error` says. The pipe filter imports this once per message, so imports stay light.
"""

import hmac
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count, repeat
from typing import NamedTuple

from classifier import loading
from classifier.lessons.users import Users
from classifier.mail import verdicts
from classifier.models.model import Model
from classifier.scoring.scorer import Scorer
from classifier.scoring.scores import Scores
from classifier.scoring.verdict import Verdict
from milter.filtering import seal, tagging
from milter.filtering.tagging import Action
from milter.filtering.tagging import Outcome as Outcome
from milter.settings import Settings

# SpamAssassin's usual threshold. Rules in Exim, Sieve and mail clients compare scores with it.
REQUIRED = 5.0
_LARGE = 256 * 1024  # bytes; a smaller message is scored sooner than a thread could take it
_MAX_BATCH = 16


class Screened(NamedTuple):
    door: str
    id: str
    outcome: Outcome
    seconds: float
    user: str
    raw: bytes
    recipients: Sequence[str]
    scores: Scores | None
    row: int  # of `scores`
    error: Exception | None  # why the message is unscored


class _Loaded(NamedTuple):
    """All that a reload replaces, so that a message sees the old or the new, never a mixture."""

    settings: Settings
    scorer: Scorer
    users: Users
    topics: Model | None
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

    def __init__(self, settings: Settings, load: Callable[[str], Model] = loading.load) -> None:
        self.observers: list[Callable[[Screened], None]] = []
        self._batch = _Batch([], [])
        self.reload(settings, load)

    @property
    def settings(self) -> Settings:
        return self._loaded.settings

    @property
    def scorer(self) -> Scorer:
        return self._loaded.scorer

    @property
    def users(self) -> Users:
        return self._loaded.users

    def reload(self, settings: Settings, load: Callable[[str], Model] = loading.load) -> None:
        """If this raises, the old settings and models stay in force."""
        scorer, users = scorer_for(settings, load(settings.model)), settings.users()
        topics = load(settings.topic_model) if settings.topic_model else None
        self._loaded = _Loaded(settings, scorer, users, topics, seal.load_key(settings.state))

    def screen(
        self, raw: bytes, recipients: Sequence[str] = (), *, door: str, id: str = ""
    ) -> Outcome:
        """`recipients` are addresses or user names; with none, the site's lessons alone count."""
        return self._report(_screen(self._loaded, [_Job(raw, recipients, door, id)])[0])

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
            return self._report((await asyncio.to_thread(_screen, self._loaded, [job]))[0])
        # Messages that arrive in one turn of the loop share the fixed cost of numpy's calls.
        if len(self._batch.jobs) >= _MAX_BATCH:
            self._batch = _Batch([], [])
        batch, place = self._batch, len(self._batch.jobs)
        batch.jobs.append(job)
        await asyncio.sleep(0)
        if not batch.results:
            if batch is self._batch:
                self._batch = _Batch([], [])
            batch.results.extend(_screen(self._loaded, batch.jobs))
        return self._report(batch.results[place])

    def sealed_verdict(self, raw: bytes, user: str = "") -> str | None:
        """The verdict that one of our doors gave this very message. A sender cannot forge it."""
        key, mark = self._loaded.key, verdicts.mark(raw)
        if key is None or mark is None or not mark.seal:
            return None
        seals = (seal.seal(key, raw, mark.verdict, holder) for holder in dict.fromkeys(("", user)))
        return mark.verdict if any(hmac.compare_digest(mark.seal, one) for one in seals) else None

    def _report(self, screened: Screened) -> Outcome:
        for observer in self.observers:
            with suppress(Exception):  # a full log disk must not stop the mail
                observer(screened)
        return screened.outcome


def scorer_for(settings: Settings, model: Model, *, read_only: bool = False) -> Scorer:
    return Scorer(
        model,
        settings.state,
        threshold=settings.threshold,
        authserv_id=settings.authserv_id,
        subject_tag=settings.subject_tag,
        cache_mb=settings.layer_cache_mb,
        read_only=read_only,
    )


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


def _screen(loaded: _Loaded, jobs: list[_Job]) -> list[Screened]:
    started, failure = time.perf_counter(), None
    users = [""] * len(jobs)
    places: Sequence[tuple[Scores | None, int]]
    try:
        users = [loaded.users.for_recipients(job.recipients) for job in jobs]
        rows = {}
        for user in set(users):
            raws = [job.raw for job, owner in zip(jobs, users, strict=True) if owner == user]
            rows[user] = zip(repeat(loaded.scorer.score(raws, user)), count())
        places = scored = [next(rows[user]) for user in users]
        outcomes = [
            _scored(loaded, job, scores.verdicts[row])
            for job, (scores, row) in zip(jobs, scored, strict=True)
        ]
    except Exception as error:
        if len(jobs) > 1:  # one bad message must not cost the others their scores
            return [_screen(loaded, [job])[0] for job in jobs]
        outcomes, places, failure = [unscored(loaded.settings)], [(None, 0)], error
    seconds = time.perf_counter() - started
    return [
        Screened(job.door, job.id, outcome, seconds, user, job.raw, job.recipients, *place, failure)
        for job, outcome, user, place in zip(jobs, outcomes, users, places, strict=True)
    ]


def _scored(loaded: _Loaded, job: _Job, verdict: Verdict) -> Outcome:
    if not math.isfinite(verdict.log_odds):
        raise ValueError("the score is not a number")
    raw, settings, spam = job.raw, loaded.settings, verdict.verdict == "spam"
    subject_tag = settings.subject_tag if spam else ""
    mark = verdicts.Mark(verdict.verdict, verdict.probability)
    if job.seal_for is not None and loaded.key:
        # The seal is checked on the delivered copy, which has the tagged Subject.
        sent = tagging.tag(raw, Outcome(None, "deliver", [], subject_tag)) if subject_tag else raw
        mark = mark._replace(seal=seal.seal(loaded.key, sent, verdict.verdict, job.seal_for))
    score = points(verdict, settings.threshold)
    headers = [
        ("X-Spam-Flag", "YES" if spam else "NO"),
        ("X-Spam-Status", f"{'Yes' if spam else 'No'}, score={score} required={REQUIRED}"),
        ("X-Hamwise", str(mark)),
    ]
    if loaded.topics:
        topic = loaded.topics.classes[int(loaded.topics.scores([raw])[0].argmax())]
        headers.append(("X-Hamwise-Topic", verdicts.header_safe(topic)))
    return Outcome(verdict, _action(settings, verdict.probability), headers, subject_tag)


def _action(settings: Settings, probability: float) -> Action:
    if settings.reject_above is not None and probability > settings.reject_above:
        return "reject"
    if settings.quarantine_above is not None and probability > settings.quarantine_above:
        return "quarantine"
    return "deliver"
