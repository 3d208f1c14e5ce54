"""Which documents the filter's own kind of model suits, and training it on them."""

from collections.abc import Sequence

import numpy as np

from classifier.corpus import batches
from classifier.corpus.document import Document
from classifier.features import groups
from classifier.features.extract import Features, extract
from classifier.labels import HAM_SPAM
from classifier.mail import message, mime
from classifier.models.mail_model import MailModel
from classifier.training import mail_training
from classifier.training.overlap import fingerprints

_SAMPLE = 50
_MAIL_HEADERS = {b"subject", b"from", b"received", b"message-id", b"content-type"}


def suits(documents: Sequence[Document]) -> bool:
    return {document.label for document in documents} == set(HAM_SPAM) and is_mail(documents)


def is_mail(documents: Sequence[Document]) -> bool:
    """Judged by the first few: most have headers, which a table's rows never do."""
    sample = documents[:_SAMPLE]
    headed = sum(not _MAIL_HEADERS.isdisjoint(mime.parse(one.read()).headers) for one in sample)
    return 2 * headed > len(sample)


def features_of(raws: Sequence[bytes]) -> Features:
    return extract([message.read(raw) for raw in raws], groups.FITTED)


def train(documents: Sequence[Document], jobs: int) -> tuple[MailModel, np.ndarray]:
    """The model, and its documents' fingerprints."""
    shown = batches.with_progress(documents, "Training")
    work = batches.process(lambda raws: (features_of(raws), fingerprints(raws)), shown, jobs)
    features, prints = zip(*(result for _, result in work), strict=True)
    is_spam = np.array([document.label == "spam" for document in documents])
    return mail_training.fit_batches(features, is_spam, jobs), np.concatenate(prints)
