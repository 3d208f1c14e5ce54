import random

import pytest

from milter.servers.buffer import Buffer


@pytest.mark.parametrize("megabytes", [1, 4, 45])
def test_a_message_of_any_size_comes_out_whole_and_is_not_copied(megabytes):
    piece, buffer = random.Random(1).randbytes(250_000), Buffer()
    for _ in range(4 * megabytes):
        buffer.add(piece)
    message = buffer.getvalue()
    assert message == piece * 4 * megabytes and message is buffer.getvalue()
