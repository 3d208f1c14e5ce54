"""Inferring lessons from mail that the user has left where it is. Each copy is asked about once."""

import logging
import time
from collections.abc import Iterator

from classifier.errors import HamwiseError
from classifier.labels import Label
from classifier.mail import verdicts
from classifier.text import printable
from milter.mailboxes.maildir.mailbox import AFTER_FAILURE, Mailbox
from milter.mailboxes.maildir.record import Sighting, Stage
from milter.teaching import filing

log = logging.getLogger(__name__)

_NEARLY = 1 / 48  # an hour, by default
_AT_ONCE = 8  # messages in one step, which new mail may have to wait for


def settle(box: Mailbox, folder: str) -> Iterator[None]:
    """Yields after each small step."""
    settings = box.screener.settings
    if not settings.learn_settled:
        return
    cutoff = time.time() - settings.settle_after
    if not box.record.staged(folder, Stage.SETTLING, cutoff):
        return
    # Each batch of lessons costs a new set of weights, so what is nearly ripe goes with it.
    waited = box.record.staged(folder, Stage.SETTLING, cutoff + settings.settle_after * _NEARLY)
    is_bin = filing.needs_proof(waited[0].copy) and box.record.intake(folder).is_bin
    for start in range(0, len(waited), _AT_ONCE):
        # Hints go on meanwhile, so what was listed may be out of date.
        some = [
            seen for seen in waited[start : start + _AT_ONCE] if seen == box.record.at(seen.place)
        ]
        with box.record.transaction():  # first, so that what kills the process is not tried again
            for seen in some:
                box.record.update(seen, stage=None if is_bin else Stage.UNOPENED)
        try:
            if not is_bin:
                _infer(box, folder, some)
        except HamwiseError as error:
            box.complain(error)
            box.retry(AFTER_FAILURE)
            for seen in some:
                box.record.update(seen, stage=Stage.SETTLING)
            return
        yield


def _infer(box: Mailbox, folder: str, sightings: list[Sighting]) -> None:
    ripe = []
    for seen in sightings:
        flags, wait = box.flags(seen.place), box.screener.settings.settle_after
        if filing.is_ripe(seen.copy, flags, moved=True, noticed_for=wait, settle_after=wait):
            box.record.update(seen, stage=Stage.SETTLING)  # in case it has just been renamed
            with box.attempt(seen.place), box.open(seen.place) as message:
                box.record.update(seen, stage=None)
                ripe.append((seen, flags, message.raw))
    if not ripe:
        return
    today = box.screener.scorer.score([raw for _, _, raw in ripe], box.home.user).verdicts
    inferred: dict[Label, list[bytes]] = {}
    for (seen, flags, raw), verdict in zip(ripe, today, strict=True):
        mark, probabilities = verdicts.mark(raw), [verdict.probability]
        if mark and mark.probability is not None:
            probabilities.append(mark.probability)
        others = [other.copy for other in box.record.trail(seen.key or b"") if other.id != seen.id]
        if label := filing.of_settled(seen.copy, others, flags, probabilities):
            inferred.setdefault(label, []).append(raw)
    for label, raws in inferred.items():
        count = len(raws) if box.dry_run else box.teacher.infer(box.home.user, label, raws)
        verb = "would settle" if box.dry_run else "settled"
        where = printable(f"{box.home.path}/{folder}")
        log.debug("%s: %d %s as %s", where, count, verb, label)
