"""Working through many documents in batches."""

import pytest

from classifier.corpus import batches
from classifier.corpus.document import Document


@pytest.mark.parametrize("jobs", [1, 2])
def test_batches_grow_in_a_long_job_and_keep_every_document_in_order(jobs):
    documents = [Document(str(number), None, b"%d" % number) for number in range(5000)]
    done = list(batches.process(lambda raws: raws, documents, jobs))
    assert [one for batch, _ in done for one in batch] == documents
    assert all(raws == [one.data for one in batch] for batch, raws in done)
    assert len(done[0][0]) == batches.BATCH < len(done[-2][0])
