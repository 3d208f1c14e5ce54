import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.svm import LinearSVC

from classifier import loading
from classifier.errors import DataError, MissingInputError
from classifier.features.extract import extract
from classifier.features.groups import FITTED
from classifier.mail.message import read
from classifier.models import model_file
from classifier.training import calibration, mail_training, weighted
from tests.support.mail import message


def train(count, jobs=1):
    raws = [message(label, n) for label in ("ham", "spam") for n in range(count)]
    features = extract([read(raw) for raw in raws], FITTED)
    return mail_training.fit(features, np.arange(2 * count) >= count, jobs)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "m"
    train(30).save(path)
    return path


@pytest.mark.parametrize("count", [1, 4, 30])
def test_training_separates_new_mail(count):
    ham, spam = train(count).log_odds([message("ham", 99), message("spam", 99)])
    assert ham < 0 < spam


def test_one_class_is_a_clear_error():
    with pytest.raises(DataError, match="both ham and spam"):
        mail_training.fit(extract([read(b"a")] * 2, FITTED), np.ones(2, bool))


def test_the_solver_finds_the_optimum_of_scikit_learn():
    rng = np.random.default_rng(0)
    rows = sparse.csr_array(rng.random((200, 30)) * (rng.random((200, 30)) < 0.3))
    positive = rows @ rng.normal(size=30) + rng.normal(size=200) / 4 > 0
    weights, bias = weighted.fit_scaled(rows, positive, np.ones(30, np.float32), np.ones(200))
    oracle = LinearSVC(C=1, intercept_scaling=0.5).fit(rows.toarray(), positive)

    def objective(weights, bias):
        short = np.maximum(0, 1 - np.where(positive, 1, -1) * (rows @ weights + bias))
        return short @ short + (weights @ weights + (bias / 0.5) ** 2) / 2

    best = objective(oracle.coef_[0], oracle.intercept_[0])
    assert objective(weights, bias) == pytest.approx(best, rel=0.02)


def test_calibration_recovers_a_known_sigmoid():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=20_000)
    positive = rng.random(20_000) < 1 / (1 + np.exp(1 - 2 * scores))
    assert calibration.near(4, scores, positive) == pytest.approx((2, -1), abs=0.1)
    assert calibration.sigmoid(1000 * scores, positive) == pytest.approx((0.002, -1), rel=0.1)


def test_a_saved_model_scores_the_same_and_explains_exactly(saved):
    raw = message("spam", 50)
    loaded = loading.load(saved)
    assert loaded.log_odds([raw]) == train(30, jobs=2).log_odds([raw])
    assert sum(term.weight for term in loaded.explain(raw)) == pytest.approx(
        loaded.log_odds([raw])[0]
    )
    assert np.exp(loaded.scores([raw])).sum() == pytest.approx(1)


@given(position=st.integers(0, 400) | st.integers(0, 4_000_000), cut=st.booleans())
def test_any_damage_is_refused(saved, position, cut):
    data = bytearray(saved.read_bytes())
    data[position] ^= 0x40
    damaged = saved.with_name("damaged")
    damaged.write_bytes(data[:position] if cut else data)
    with pytest.raises(DataError):
        loading.load(damaged)


def test_a_later_format_asks_for_an_upgrade(saved, tmp_path):
    data = saved.read_bytes()
    (tmp_path / "m").write_bytes(data[:8] + struct.pack("<I", 2) + data[12:])
    with pytest.raises(DataError, match="later release"):
        loading.load(tmp_path / "m")


@pytest.mark.parametrize("change", [{"groups": ["new"]}, {"kind": "new"}, {"bias": float("nan")}])
def test_contents_that_make_no_sense_are_refused(saved, tmp_path, change):
    description, arrays = model_file.read(saved)
    model_file.write(tmp_path / "m", description | change, arrays)
    with pytest.raises(DataError):
        loading.load(tmp_path / "m")


def test_saving_keeps_a_link_and_does_not_disturb_a_loaded_model(saved, tmp_path):
    target, link, raws = tmp_path / "target", tmp_path / "link", [message("spam")]
    target.write_bytes(saved.read_bytes())
    link.symlink_to(target)
    loaded = loading.load(link)
    loading.load("none").save(link)
    assert link.is_symlink()
    assert loading.load(target).log_odds(raws) < 0 < loaded.log_odds(raws)
    with pytest.raises(MissingInputError, match="folder that exists"):
        loaded.save(tmp_path / "missing" / "m")
