"""What every door does with a message: find who sent it, score it, and choose what to do.

`screen` never raises: a message that cannot be scored is passed on marked, or deferred, as
`on_error` says. The pipe filter imports this once per message, so imports stay light.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from classifier import loading
from classifier.labels import Proof
from classifier.lessons.users import Users
from classifier.mail import verdicts
from classifier.mail.identity import identity
from classifier.mail.message import is_slow
from classifier.models.model import Model
from classifier.scoring.authentication import UNCHECKED, Checks
from classifier.scoring.scorer import Scorer
from classifier.scoring.scores import Scores
from milter.filtering import guard, outcomes, seal, tagging
from milter.filtering.outcomes import unscored as unscored
from milter.filtering.seal import Sealed as Sealed
from milter.filtering.tagging import Action
from milter.filtering.tagging import Outcome as Outcome
from milter.senders import origin
from milter.senders.checking import Senders, as_sealed
from milter.senders.origin import NO_ENVELOPE, Envelope
from milter.settings import Settings

_LARGE = 2 * 1024 * 1024  # bytes; a smaller message takes a few milliseconds at most
_MAX_BATCH = 16
_DOORS_THAT_CAN = {"reject": ("milter", "smtp", "lmtp"), "quarantine": ("milter",)}


class Screened(NamedTuple):
    door: str
    id: str
    outcome: Outcome  # as observers see it, its action is what the door did
    seconds: float
    user: str
    raw: bytes
    recipients: Sequence[str]
    scores: Scores | None
    row: int  # of `scores`
    error: Exception | None  # why the message is unscored
    identity: bytes = b""  # without our Subject tag; empty if the door had no need of it
    own: bool = False  # our own people's mail, which is neither scored nor observed


class _Loaded(NamedTuple):
    """All that a reload replaces, so that a message sees the old or the new, never a mixture."""

    settings: Settings
    scorer: Scorer
    users: Users
    senders: Senders
    topics: Model | None
    key: bytes | None


@dataclass(slots=True)
class _Job:
    raw: bytes
    recipients: Sequence[str]
    door: str
    id: str
    started: float
    envelope: Envelope = NO_ENVELOPE
    seal_for: str | None = ""
    user: str = ""
    own: bool = False
    sealed_proof: Proof = ""
    checks: Checks = UNCHECKED
    identity: bytes = b""
    failure: Exception | None = None

    def identified(self) -> bytes:
        self.identity = self.identity or identity(self.raw)
        return self.identity


class _Batch(NamedTuple):
    jobs: list[_Job]
    results: list[Screened]  # filled by whichever job's caller wakes first


class Screener:
    """One for each process. Raises HamwiseError if a model is bad."""

    def __init__(self, settings: Settings, load: Callable[[str], Model] = loading.load) -> None:
        self.observers: list[Callable[[Screened], None]] = []
        self.filing_observers: list[Callable[[str, bytes, Action], None]] = []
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
        key = seal.load_key(settings.state)
        self._loaded = _Loaded(settings, scorer, users, Senders(settings), topics, key)

    def screen(
        self, raw: bytes, recipients: Sequence[str] = (), *, door: str, id: str = ""
    ) -> Outcome:
        """`recipients` are addresses or user names; with none, the site's lessons alone count.

        With `dns` set it may wait for two seconds, and is not for use on an event loop.
        """
        return self.report(self.judge(raw, recipients, door=door, id=id))

    def judge(
        self,
        raw: bytes,
        recipients: Sequence[str] = (),
        *,
        door: str,
        id: str = "",
        authserv_id: str | None = None,
        whole: bool = True,
    ) -> Screened:
        """`screen` without its `report`, for a door that acts first.

        If `raw` is not the `whole` message, its signatures count neither for nor against it.
        """
        loaded, job = self._loaded, _Job(raw, recipients, door, id, time.perf_counter())
        try:
            with guard.reading([raw]):
                _admit(loaded, job)
            if not job.own:
                envelope = Envelope(whole=whole)
                found = loaded.senders.checks([raw], job.user, loaded.scorer, authserv_id, envelope)
                job.checks = found[0] if found else UNCHECKED
        except Exception as error:
            job.failure = error
        return _screen(loaded, [job])[0]

    async def screen_async(
        self,
        raw: bytes,
        recipients: Sequence[str] = (),
        *,
        door: str,
        id: str = "",
        envelope: Envelope = NO_ENVELOPE,
        seal_for: str | None = "",
    ) -> Outcome:
        """As `screen`, but neither DNS nor a slow message holds up the event loop."""
        judging = self.judge_async(raw, recipients, door, id, envelope, seal_for)
        return self.report(await judging)

    async def judge_async(
        self,
        raw: bytes,
        recipients: Sequence[str],
        door: str,
        id: str = "",
        envelope: Envelope = NO_ENVELOPE,
        seal_for: str | None = "",
    ) -> Screened:
        """The seal holds in the mailbox of the user `seal_for`, or in all. None makes no seal."""
        import asyncio

        loaded = self._loaded
        job = _Job(raw, recipients, door, id, time.perf_counter(), envelope, seal_for)
        slow = len(raw) > _LARGE
        try:
            with guard.reading([raw]):
                _admit(loaded, job)
                slow = slow or is_slow(raw)
            if not job.own and (loaded.settings.dns or loaded.settings.authserv_id):
                job.checks = await loaded.senders.look_up(raw, envelope, job.user, loaded.scorer)
        except Exception as error:
            job.failure = error
        if slow:
            return (await asyncio.to_thread(_screen, loaded, [job]))[0]
        # Messages share the fixed cost of numpy's calls for as long as more keep coming, since the
        # loop accepts only one connection a turn. None waits for a clock, or for a full batch.
        if len(self._batch.jobs) >= _MAX_BATCH:
            self._batch = _Batch([], [])
        batch, place = self._batch, len(self._batch.jobs)
        batch.jobs.append(job)
        # A request takes two turns to get here. All but the first wait one more, to keep order.
        quiet = 0
        while quiet < 2 + bool(place) and not batch.results:
            size = len(batch.jobs)
            await asyncio.sleep(0)
            quiet = quiet + 1 if size == len(batch.jobs) else 0
        if not batch.results:
            if batch is self._batch:
                self._batch = _Batch([], [])
            batch.results.extend(_screen(self._loaded, batch.jobs))
        return batch.results[place]

    def report(self, screened: Screened) -> Outcome:
        outcome = screened.outcome
        if screened.door not in _DOORS_THAT_CAN.get(outcome.action, (screened.door,)):
            screened = screened._replace(outcome=outcome._replace(action="deliver"))
        for observer in () if screened.own else self.observers:
            with suppress(Exception):  # a full log disk must not stop the mail
                observer(screened)
        return outcome

    def filed(self, user: str, identity: bytes, action: Action) -> None:
        """Tell of a message that was moved on an earlier door's verdict."""
        for observer in self.filing_observers:
            with suppress(Exception):
                observer(user, identity, action)

    def sealed(self, raw: bytes, user: str = "") -> Sealed | None:
        """What one of our doors found of this very message. A sender cannot forge it."""
        loaded = self._loaded
        return seal.opened(loaded.key, raw, user and loaded.users.name(user), lambda: identity(raw))

    def proof_of(self, raw: bytes, user: str = "") -> Proof:
        """Of mail that was delivered: what a door found, or else the site's server."""
        sealed = self.sealed(raw, user)
        return sealed.proof if sealed and sealed.proof else self._loaded.senders.proof_of(raw)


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


def _admit(loaded: _Loaded, job: _Job) -> None:
    """Whose it is, and whether it is to be scored at all."""
    raw, envelope, settings = job.raw, job.envelope, loaded.settings
    job.user = loaded.users.for_recipients(job.recipients)
    if origin.submitter(raw, envelope, settings) is not None:
        job.own = not settings.scan_authenticated
    elif origin.is_outgoing(raw, job.recipients, envelope, settings):
        job.own = True
    elif envelope.stamped and (sealed := seal.opened(loaded.key, raw, job.user, job.identified)):
        job.own, job.sealed_proof = sealed.own, sealed.proof


def _screen(loaded: _Loaded, jobs: list[_Job]) -> list[Screened]:
    try:
        with guard.reading([job.raw for job in jobs]):
            return _screen_all(loaded, jobs)
    except Exception as error:
        if len(jobs) > 1:  # one bad message must not cost the others their scores
            return [_screen(loaded, [job])[0] for job in jobs]
        outcome = unscored(loaded.settings, for_good=isinstance(error, guard.StalledError))
        return [_screened(jobs[0], outcome, None, 0, error)]


def _screen_all(loaded: _Loaded, jobs: list[_Job]) -> list[Screened]:
    results: dict[int, Screened] = {}
    by_user: dict[str, list[int]] = {}
    for place, job in enumerate(jobs):
        if job.failure:
            raise job.failure
        if job.own:
            outcome = outcomes.own(_seal(loaded, job, seal.OWN, ""))
            results[place] = _screened(job, outcome, None, 0, None)
        else:
            by_user.setdefault(job.user, []).append(place)
    for user, places in by_user.items():
        theirs = [jobs[place] for place in places]
        checks = [as_sealed(job.sealed_proof, job.checks) for job in theirs]
        looked_up = checks if any(one is not UNCHECKED for one in checks) else ()
        scores = loaded.scorer.score([job.raw for job in theirs], user, looked_up)
        for row, (place, job) in enumerate(zip(places, theirs, strict=True)):
            results[place] = _screened(job, _outcome(loaded, job, scores, row), scores, row, None)
    return [results[place] for place in range(len(jobs))]


def _screened(
    job: _Job, outcome: Outcome, scores: Scores | None, row: int, error: Exception | None
) -> Screened:
    seconds = time.perf_counter() - job.started
    facts = (job.user, job.raw, job.recipients, scores, row, error)
    # The scorer reads a copy if it has to take our Subject tag off.
    name = job.identity if scores and scores.mail.raws[row] is job.raw else b""
    return Screened(job.door, job.id, outcome, seconds, *facts, name, job.own and not error)


def _outcome(loaded: _Loaded, job: _Job, scores: Scores, row: int) -> Outcome:
    verdict, proof = scores.verdicts[row], scores.mail.checks[row].proof
    if not math.isfinite(verdict.log_odds):
        raise ValueError("the score is not a number")
    sealed = _seal(loaded, job, verdict.verdict, proof)
    mark = verdicts.Mark(verdict.verdict, verdict.probability, sealed, proof)
    outcome = outcomes.scored(mark, verdict, scores.threshold, loaded.settings)
    if loaded.topics:
        topic = loaded.topics.classes[int(loaded.topics.scores([job.raw])[0].argmax())]
        outcome.headers.append(("X-Hamwise-Topic", verdicts.header_safe(topic)))
    return outcome


def _seal(loaded: _Loaded, job: _Job, verdict: str, proof: Proof) -> str:
    if job.seal_for is None or not loaded.key:
        return ""
    if verdict == "spam" and (subject_tag := loaded.settings.subject_tag):
        # The seal is checked on the delivered copy, which has the tagged Subject.
        name = identity(tagging.tag(job.raw, Outcome(None, "deliver", [], subject_tag)))
    else:
        name = job.identified()
    return seal.seal(loaded.key, name, verdict, proof, job.seal_for, job.user)
