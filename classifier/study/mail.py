"""When the filter's own model is the one to train, and training it from a stream of mail."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from classifier import mail_training
from classifier.corpus import batches
from classifier.corpus.document import Document
from classifier.evaluation.overlap import fingerprints
from classifier.features import groups
from classifier.features.extract import Features, extract, join
from classifier.mail import message, mime
from classifier.mail_model import MailModel
from classifier.model import HAM_SPAM
from classifier.study.setup import Setup, resolve

_SAMPLE = 50
_MAIL_HEADERS = {b"subject", b"from", b"received", b"message-id", b"content-type"}


def is_default(setup: Setup) -> bool:
    """Whether it asks for nothing that the filter's own model cannot do."""
    return setup == resolve({"seed": setup.seed, "training_fraction": setup.training_fraction})


def is_mail(documents: Sequence[Document]) -> bool:
    """Judged by the first few: most have headers, which a table's rows never do."""
    sample = documents[:_SAMPLE]
    headed = sum(not _MAIL_HEADERS.isdisjoint(mime.parse(one.read()).headers) for one in sample)
    return 2 * headed > len(sample)


def features_of(raws: Sequence[bytes]) -> Features:
    return extract([message.read(raw) for raw in raws], groups.ALL)


def train(documents: Iterable[Document], jobs: int) -> tuple[MailModel, np.ndarray] | None:
    """The model and its documents' fingerprints, or None if these are not ham and spam mail."""
    documents = iter(documents)
    first = list(islice(documents, _SAMPLE))
    if not is_mail(first):
        return None
    labels: list[str | None] = []

    def while_ham_or_spam() -> Iterator[Document]:
        for document in batches.with_progress(chain(first, documents), "Training"):
            labels.append(document.label)
            if document.label not in HAM_SPAM:
                return
            yield document

    work = batches.process(lambda r: (features_of(r), fingerprints(r)), while_ham_or_spam(), jobs)
    results = [result for _, result in work]
    if set(labels) != set(HAM_SPAM):
        return None
    features, prints = join([r[0] for r in results]), np.concatenate([r[1] for r in results])
    del results
    return mail_training.fit(features, np.array(labels) == "spam", jobs), prints
