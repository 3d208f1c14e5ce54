"""What a message scores before any lesson, and the features that the layers read."""

import json
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from classifier.features import groups
from classifier.features.extract import Features, extract
from classifier.mail.message import Message
from classifier.mail_model import MailModel
from classifier.model import Model
from classifier.verdict import Evidence

# Imported where they are needed: a filter that starts once per message may have no use for them.
if TYPE_CHECKING:
    from classifier.layers.batch import Batch

TEXT = ("body", "subject")  # the groups that make a near copy; they come first


class Base:
    """The model, plus the results in the site's own Authentication-Results header."""

    def __init__(self, model: Model, authserv_id: str = "") -> None:
        self.model = model
        self.authserv_id = authserv_id
        own = model.groups if isinstance(model, MailModel) else ()
        self.groups = tuple(dict.fromkeys([*TEXT, *groups.ALL, *own]))

    @cached_property
    def fingerprint(self) -> int:
        """Layers correct one base, and are of no use on another."""
        description, arrays = self.model.contents()
        checksum = zlib.crc32(json.dumps([description, self.groups, self.authserv_id]).encode())
        for array in arrays.values():
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        return checksum

    def log_odds(
        self, messages: Sequence[Message], raws: Sequence[bytes], features: Features | None = None
    ) -> list[float]:
        """`raws` are the same messages, or empty for lessons."""
        if isinstance(self.model, MailModel):
            log_odds = self.model.weigh(features or extract(messages, self.model.groups))
        else:
            log_odds = self.model.log_odds(raws or [_rebuilt(message) for message in messages])
        if self.authserv_id:
            log_odds += [sum(term.weight for term in self._results(one)) for one in messages]
        scores: list[float] = log_odds.tolist()
        return scores

    def for_layers(
        self, messages: Sequence[Message], raws: Sequence[bytes] = ()
    ) -> tuple[list[float], "Batch"]:
        from classifier.layers.batch import Batch

        features = extract(messages, self.groups)
        batch = Batch.of(features, [message.sender for message in messages])
        return self.log_odds(messages, raws, features), batch

    def evidence(self, raw: bytes, message: Message) -> list[Evidence]:
        return self.model.explain(raw) + self._results(message)

    def _results(self, message: Message) -> list[Evidence]:
        from classifier.layers import authentication

        return authentication.evidence(message, self.authserv_id)


def _rebuilt(message: Message) -> bytes:
    """A lesson keeps no raw bytes, but other kinds of model read nothing else."""
    text = f"From: {message.sender}\nSubject: {message.subject}\n\n{message.text}"
    return text.encode(errors="replace")
