"""Finding test documents that were also trained on, by a fingerprint of each body."""

import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from classifier.mail import head
from classifier.models import model_file
from classifier.models.model import Model

_ARRAY = "training_fingerprints"


def fingerprints(raws: Sequence[bytes]) -> np.ndarray:
    """The same for copies that differ only in their headers and line ends."""
    return np.array([_fingerprint(raw) for raw in raws], np.uint64)


def save_with(model: Model, trained_on: np.ndarray, path: Path, mode: int = 0o644) -> None:
    """Saves the model together with the fingerprints of its training documents."""
    model.save(path, mode, **{_ARRAY: np.sort(trained_on)})


def saved_in(path: Path) -> np.ndarray | None:
    return model_file.read(path)[1].get(_ARRAY)


def among(raws: Sequence[bytes], saved: np.ndarray) -> np.ndarray:
    own = fingerprints(raws)
    found: np.ndarray = saved.take(saved.searchsorted(own), mode="clip") == own
    return found


def _fingerprint(raw: bytes) -> int:
    body = raw[head.span(raw)[1] :].strip() or raw.strip()
    if b"\r" in body:
        body = body.replace(b"\r", b"")
    return len(body) % 2**32 << 32 | zlib.crc32(body)
