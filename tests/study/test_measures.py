import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as oracle

from classifier.study.evaluation import folds, metrics, significance
from classifier.study.evaluation.predictions import Predictions, ham_spam_scores
from classifier.training.calibration import normalised

LABELS = st.lists(st.integers(0, 3), min_size=6, max_size=60).map(np.array)


@given(LABELS, st.integers(2, 6))
def test_folds_test_each_row_once_and_keep_the_proportions(labels, count):
    splits = folds.stratified(labels, count)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(labels)))
    assert all(sorted([*a, *b]) == list(range(len(labels))) for a, b in splits)
    sizes = np.array([np.bincount(labels[split.test], minlength=4) for split in splits])
    assert np.ptp(sizes, axis=0).max() <= 1 and np.ptp(sizes.sum(axis=1)) <= 1


@given(LABELS)
def test_a_sample_has_every_class_and_grows_by_adding(labels):
    small, large = folds.sample(labels, 0.01), folds.sample(labels, 0.5)
    assert set(labels[small]) == set(labels)
    assert large[small].all() and not folds.sample(labels, 0).any()


@pytest.mark.parametrize("classes", [("ham", "spam"), ("a", "b", "c")])
def test_the_figures_agree_with_scikit_learn(classes):
    chance = np.random.default_rng(0)
    truth = chance.integers(len(classes), size=300)
    scores = normalised(chance.normal(size=(300, len(classes))) + np.eye(len(classes))[truth])
    figures = metrics.summary(Predictions(classes, [""] * 300, truth, scores), 0.9)
    guesses, stated = scores.argmax(axis=1), np.exp(scores[:, 1] if len(classes) == 2 else scores)
    ours = [list(own.values()) for own in figures["per_class"].values()]
    assert np.transpose(ours) == pytest.approx(
        np.array(oracle.precision_recall_fscore_support(truth, guesses))
    )
    assert figures["confusion"] == oracle.confusion_matrix(truth, guesses).tolist()
    assert figures["auc"] == pytest.approx(oracle.roc_auc_score(truth, stated, multi_class="ovr"))
    assert figures["brier"] == pytest.approx(oracle.brier_score_loss(truth, stated))
    interval = stats.binomtest(int((truth == guesses).sum()), 300).proportion_ci(method="wilson")
    assert figures["accuracy_interval"] == pytest.approx(tuple(interval))


def test_auc_keeps_the_order_of_scores_that_round_to_certainty():
    tested = Predictions(("ham", "spam"), ["", ""], np.array([0, 1]), ham_spam_scores([900, 950]))
    assert metrics.summary(tested, 0.9)["auc"] == 1


def test_spam_missed_at_a_fixed_rate():
    log_odds, is_spam = np.array([-3, -2, 1, 4, 0, 1, 2, 5]), np.arange(8) >= 4
    missed = [metrics.missed_at(log_odds, is_spam, rate) for rate in (0.01, 0.25, 0.5)]
    assert missed == [0.75, 0.5, 0]


@pytest.mark.parametrize(("lost", "won"), [(3, 15), (7, 7), (0, 4), (400, 470)])
def test_mcnemar_is_the_exact_test(lost, won):
    assert significance.mcnemar(lost, won) == pytest.approx(
        stats.binomtest(lost, lost + won).pvalue
    )
    assert significance.mcnemar(0, 0) == 1


def test_the_corrected_t_test_widens_the_plain_one():
    differences = np.array([0.02, 0.01, 0.03, -0.01, 0.02])
    t, p = significance.corrected_t_test(differences)
    assert t == pytest.approx(stats.ttest_1samp(differences, 0).statistic / (1 + 5 / 4) ** 0.5)
    assert p == pytest.approx(2 * stats.t.sf(t, 4))
    assert significance.corrected_t_test(np.zeros(5)) == (None, 1)
