"""The recipe's sources as cleaned, weighted examples, less their near duplicates."""

import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from classifier.corpus.document import Document
from classifier.corpus.sources import Sources
from classifier.errors import MissingInputError
from classifier.features.extract import extract
from classifier.mail.message import Message, read
from classifier.recipe import written
from classifier.recipe.cleaning import neutral
from classifier.recipe.recipe import Recipe, Source
from classifier.training import overlap

_SHUFFLES = np.array([2654435761, 2246822519, 3266489917, 668265263], np.uint32)


class Example(NamedTuple):
    message: Message
    is_spam: bool
    weight: float
    source: Source
    path: str


def gather(recipe: Recipe, corpora: Path, recipe_folder: Path) -> list[Example]:
    return [
        example
        for source in recipe.sources
        for example in _examples(source, recipe_folder if source.beside_recipe else corpora)
    ]


def fingerprints(recipe: Recipe, corpora: Path) -> np.ndarray:
    """Of the corpora's messages as they are stored, with their near duplicates."""
    sources = [source for source in recipe.sources if not source.beside_recipe]
    paths = [(s, path) for s in sources for pattern in s.paths for path in corpora.glob(pattern)]
    prints = [overlap.fingerprints([d.read() for d in _documents(*pair)]) for pair in paths]
    return np.concatenate([np.zeros(0, np.uint64), *prints])


def _examples(source: Source, folder: Path) -> list[Example]:
    found = list(_distinct(source, folder))
    counts = Counter(is_spam for _, is_spam, _ in found)
    # A source counts by the square root of its size, so that large ones do not drown the rest.
    weights = {
        is_spam: factor * (1000 / max(counts[is_spam], 100)) ** 0.5
        for is_spam, factor in ((False, source.ham_weight), (True, source.spam_weight))
    }
    return [Example(message, spam, weights[spam], source, path) for message, spam, path in found]


def _distinct(source: Source, folder: Path) -> Iterator[tuple[Message, bool, str]]:
    seen: set[bytes] = set()
    for message, is_spam, path in _labelled(source, folder):
        # Lists strip some spam to nothing, which would teach that a short note is spam.
        if is_spam and not source.old and len(message.text) < 60 and not message.images:
            continue
        prints = _prints(message)
        if source.old or seen.isdisjoint(prints):
            yield message, is_spam, path
        seen |= prints


def _labelled(source: Source, folder: Path) -> Iterator[tuple[Message, bool, str]]:
    for pattern in source.paths:
        if not (paths := sorted(folder.glob(pattern))):
            raise MissingInputError(f"{folder} has no {pattern}", "see model/README.md")
        for path in paths:
            if path.suffix in written.SUFFIXES:
                for raw, is_spam in written.messages(path):
                    yield neutral(read(raw)), is_spam, str(path)
                continue
            for document in _documents(source, path):
                yield neutral(read(document.read())), document.label == "spam", document.source


def _documents(source: Source, path: Path) -> list[Document]:
    documents = list(Sources().documents([str(path)]))
    documents.sort(key=lambda document: zlib.crc32(Path(document.source).name.encode()))
    return documents[: source.most]


def _prints(message: Message) -> set[bytes]:
    """Min-hashes of how the text starts. Near duplicates are likely to share one."""
    slots = extract([message._replace(text=message.text[:1200])], ("body",)).slots
    if len(slots) <= 8:
        return {message.subject.rpartition(": ")[2].encode()}
    return {np.sort(slots * shuffle)[:6].tobytes() for shuffle in _SHUFFLES}
