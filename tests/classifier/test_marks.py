"""The X-Hamwise header, written and read back."""

import pytest

from classifier.mail.verdicts import Mark, mark

SEAL = "a" * 24


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (Mark("ham", 0.25, SEAL), f"ham; probability=0.250000; seal={SEAL}"),
        (
            Mark("spam", 1.0, SEAL, "forged"),
            f"spam; probability=1.000000; seal={SEAL}; sender=forged",
        ),
        (Mark("unscored", sender="verified"), "unscored; sender=verified"),
    ],
)
def test_a_mark_reads_back_even_when_folded(written, text):
    assert str(written) == text
    for value in text, text.replace("; ", ";\r\n\t"):
        assert mark(f"X-Hamwise: {value}\r\n\r\nHello".encode()) == written


def test_an_unknown_proof_is_none():
    assert mark(b"X-Hamwise: ham; sender=verifiedly\n\n") == Mark("ham")
