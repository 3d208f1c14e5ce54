"""What a message scores before any lesson, and the features that the layers read."""

import json
import zlib
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from classifier.features import groups
from classifier.features.extract import Features, extract
from classifier.layers.batch import TEXT
from classifier.mail.message import Message
from classifier.models.mail_model import MailModel
from classifier.models.model import Model


class Base:
    """The model, as the layers above it see it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        own = model.groups if isinstance(model, MailModel) else ()
        self.groups = tuple(dict.fromkeys([*TEXT, *groups.ALL, *own]))

    @cached_property
    def fingerprint(self) -> int:
        """Layers correct one model, and are of no use on another."""
        description, arrays = self.model.contents()
        checksum = zlib.crc32(json.dumps([description, self.groups]).encode())
        for array in arrays.values():
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        return checksum

    def features(self, messages: Sequence[Message], *, for_layers: bool) -> Features:
        if isinstance(self.model, MailModel) and not for_layers:
            return extract(messages, self.model.groups)
        return extract(messages, self.groups)

    def log_odds(
        self, features: Features, messages: Sequence[Message], raws: Sequence[bytes] = ()
    ) -> list[float]:
        """`raws` are the same messages, or empty for lessons."""
        if isinstance(self.model, MailModel):
            log_odds = self.model.weigh(features)
        else:
            log_odds = self.model.log_odds(raws or [_rebuilt(message) for message in messages])
        scores: list[float] = log_odds.tolist()
        return scores

    def log_odds_of_hashed(self, features: Features) -> list[float]:
        """Other kinds of model need the text, and have no opinion without it."""
        if isinstance(self.model, MailModel):
            return self.log_odds(features, ())
        return [0.0] * len(features.sizes)


def _rebuilt(message: Message) -> bytes:
    """A lesson keeps no raw bytes, but other kinds of model read nothing else."""
    text = f"From: {message.sender}\nSubject: {message.subject}\n\n{message.text}"
    return text.encode(errors="replace")
