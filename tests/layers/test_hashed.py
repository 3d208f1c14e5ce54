"""Lessons that keep hashed features alone."""

import random
from contextlib import suppress

import pytest

from classifier.errors import StoreError
from classifier.features import groups
from classifier.features.extract import extract
from classifier.lessons.hashed import origin_of, pack, unpack
from classifier.lessons.lesson import Lesson
from classifier.mail.identity import identity
from classifier.mail.message import read
from tests.layers.mailbox import Site, base_model, mail, many

MESSAGES = [read(raw) for raw in (mail("work", 0), b"", mail("loans", 0, words=900))]
PACKED = pack(extract(MESSAGES, groups.ALL), ["verified", "", "forged"], ["a@shop.example"] * 3)


@pytest.mark.parametrize("wanted", [groups.ALL, ("subject", "body")])
def test_the_features_come_back_as_they_were(wanted):
    for message, packed, proof in zip(MESSAGES, PACKED, ["verified", "", "forged"], strict=True):
        found, expected = unpack(packed, wanted), extract([message], wanted)
        assert found.features.slots.tolist() == expected.slots.tolist()
        assert found.features.sizes.tolist() == expected.sizes.tolist()
        assert (found.proof, found.origin) == (proof, origin_of("Shop <b@mail.shop.example>"))


def test_a_feature_takes_little_more_than_two_bytes():
    assert len(PACKED[2]) < 2.2 * len(unpack(PACKED[2], groups.ALL).features.slots) + 300


def test_damage_raises_nothing_but_a_store_error():
    chance = random.Random(0)
    with pytest.raises(StoreError, match="damaged"):
        unpack(PACKED[0][:300], groups.ALL)
    for _ in range(500):
        damaged = bytearray(PACKED[0])
        damaged[chance.randrange(-200, 200)] = chance.randrange(256)
        with suppress(StoreError):
            features = unpack(bytes(damaged), groups.ALL).features
            assert features.sizes.sum() == len(features.slots)


def test_a_hashed_lesson_teaches_what_its_excerpt_does(tmp_path):
    text, hashed = Site(tmp_path / "a", base_model()), Site(tmp_path / "b", base_model())
    for label, raws in ("ham", many("club", 6)), ("spam", many("loans", 6)):
        text.teach(label, raws)
        packed = hashed.scorer.hashed([read(raw) for raw in raws])
        hashed.store.teach(
            Lesson("", identity(raw), label, one) for raw, one in zip(raws, packed, strict=True)
        )
    hashed.scorer.refresh()
    probes = many("loans", 10) + many("club", 10)
    assert hashed.scores(probes) == text.scores(probes)
