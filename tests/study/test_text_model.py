import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from classifier import loading
from classifier.errors import DataError
from classifier.models import model_file
from classifier.study import experiment
from tests.support.corpora import MAIL, TOPICS, chosen, corpus, message, texts

PHRASES = [
    "textbook",
    "bernoulli",
    "weighted",
    "softmax stem=english stop-words=english calibration=isotonic",
    "tree values=frequency calibration=platt",
]
ODD = [b"", b"\xff\xfe\0", b"x" * 100_000, "中文 😀".encode(), b"Subject:\n", message("prize oven")]


def saved(tmp_path, phrase, topics=MAIL):
    trained, _ = experiment.train(corpus(texts(topics)), chosen(phrase))
    trained.save(tmp_path / "model")
    return trained, tmp_path / "model"


@pytest.mark.parametrize("topics", [MAIL, TOPICS])
@pytest.mark.parametrize("phrase", PHRASES)
def test_a_saved_model_scores_the_same_and_explains_exactly(tmp_path, phrase, topics):
    trained, path = saved(tmp_path, phrase, topics)
    loaded, raws = loading.load(path), ODD + [message(text) for _, text in texts(topics, 2, seed=1)]
    scores = loaded.scores(raws)
    assert loaded.setup == trained.setup
    assert np.array_equal(scores, trained.scores(raws))
    assert np.exp(scores).sum(axis=1) == pytest.approx(1)
    for raw, row in zip(raws, scores, strict=True):
        lead = np.diff(row if topics is MAIL else np.sort(row))[-1]
        assert sum(term.weight for term in loaded.explain(raw)) == pytest.approx(lead, abs=1e-4)


def test_scoring_needs_numpy_alone(tmp_path):
    _, path = saved(tmp_path, "weighted calibration=isotonic")
    script = (
        "import sys; sys.modules['scipy'] = None; from classifier import loading;"
        "print(loading.load(sys.argv[1]).log_odds([b'casino prize jackpot'])[0] > 0)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path]) == b"True\n"


def test_a_model_from_the_first_release_still_opens():
    stored = loading.load(Path(__file__).with_name("first-release.model"))
    evidence = {term.text for term in stored.explain(b"\nwin 50 prizes")}
    assert evidence >= {"win", "^^ win", "50 prizes", "[rize]", "<00>"}
    assert stored.log_odds([b"\nwin 50 prizes"])[0] == pytest.approx(0.798437, abs=1e-5)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda about, arrays: about["setup"].update(characters=-1),
        lambda about, arrays: about["setup"].update(later_setting=1),
        lambda about, arrays: about["trained_on"].update(third=1),
        lambda about, arrays: arrays.update(branches=np.zeros_like(arrays["branches"])),
        lambda about, arrays: arrays.update(shares=arrays["shares"] * np.nan),
        lambda about, arrays: arrays.update(names=arrays["names"][:-1]),
    ],
)
def test_senseless_contents_are_refused_on_loading(tmp_path, spoil):
    _, path = saved(tmp_path, "tree")
    about, arrays = model_file.read(path)
    spoil(about, arrays)
    model_file.write(path, about, arrays)
    with pytest.raises(DataError):
        loading.load(path)
