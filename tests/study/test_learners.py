"""The learners, against scikit-learn where it has the same one."""

import math

import numpy as np
import pytest
from sklearn import naive_bayes
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from classifier.study import experiment, setup
from classifier.study.evaluation import folds, metrics
from classifier.training import calibration
from classifier.training.calibration import normalised
from tests.support.corpora import MAIL, TOPICS, chosen, corpus, texts

TRAIN, TEST = texts(noise=0.45)[:-2], texts(seed=1, each=10, noise=0.45)


def probabilities(phrase, train=TRAIN, test=TEST):
    model, _ = experiment.train(corpus(train), chosen(phrase))
    return np.exp(model.scores([b"\n" + text.encode() for _, text in test]))


def accuracy(phrase, train, test):
    both = corpus(train, test)
    return experiment.test(both, chosen(phrase), [folds.Split(both.labelled, both.test)]).accuracy


def counts():
    return CountVectorizer(token_pattern=r"\w+")


def tfidf():
    return TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True)


@pytest.mark.parametrize(
    ("phrase", "words", "oracle", "tolerance"),
    [
        ("majority", counts, DummyClassifier(), 1e-12),
        ("multinomial", counts, naive_bayes.MultinomialNB(), 1e-12),
        ("multinomial smoothing=0.1", counts, naive_bayes.MultinomialNB(alpha=0.1), 1e-12),
        ("multinomial values=tfidf", tfidf, naive_bayes.MultinomialNB(), 1e-6),
        ("bernoulli", counts, naive_bayes.BernoulliNB(), 1e-12),
        ("complement", tfidf, naive_bayes.ComplementNB(alpha=0.3), 1e-6),
        ("softmax", tfidf, LogisticRegression(C=10, tol=1e-8), 5e-3),
        ("softmax values=counts cost=0.1", counts, LogisticRegression(C=0.1, tol=1e-8), 5e-3),
    ],
)
def test_agrees_with_scikit_learn(phrase, words, oracle, tolerance):
    (labels, train), words = zip(*TRAIN, strict=True), words()
    oracle.fit(words.fit_transform(train), labels)
    expected = oracle.predict_proba(words.transform(text for _, text in TEST))
    assert probabilities(phrase) == pytest.approx(expected, abs=tolerance)


def test_a_tree_splits_as_scikit_learns_does():
    (labels, train), words = zip(*TRAIN, strict=True), counts()
    oracle = DecisionTreeClassifier(criterion="entropy", max_depth=2)
    oracle.fit(words.fit_transform(train) > 0, labels)
    model, _ = experiment.train(corpus(TRAIN), chosen("tree depth=2"))
    tree = model.fitted.predictor
    assert model.words()[tree.asks[0]] == words.get_feature_names_out()[oracle.tree_.feature[0]]
    assert sorted(tree.sizes) == sorted(oracle.tree_.n_node_samples)


def test_a_tree_on_frequency_sees_what_presence_cannot():
    pairs = [("often", "tea " * 50 + "cup " * 150), ("seldom", "tea " + "cup " * 199)] * 3
    assert accuracy("tree values=frequency", pairs, pairs) == 1
    assert accuracy("tree", pairs, pairs) == 0.5


def test_the_textbook_sum_by_hand():
    # Case counts, "Note:" is a word and no header, and the unknown word is ignored.
    train = [("ham", "a a b"), ("ham", "Note: A"), ("spam", "b b b c")]
    model, _ = experiment.train(corpus(train), chosen("textbook"))
    ham, spam = 2 / 3 * (2 / 10) * (3 / 10) * (2 / 10) ** 2, 1 / 3 * (1 / 9) ** 2 * (4 / 9) ** 2
    assert model.log_odds([b"Note: a\tb\r\nb unknown"])[0] == pytest.approx(
        math.log(spam / ham), abs=1e-12
    )


@pytest.mark.parametrize("topics", [TOPICS, MAIL])
@pytest.mark.parametrize("learner", [name for name in setup.LEARNERS if name != "majority"])
def test_every_learner_learns(learner, topics):
    assert accuracy(learner, texts(topics, 60), texts(topics, seed=1)) > 0.75


@pytest.mark.parametrize("learner", ["multinomial", "complement", "weighted"])
def test_unlabelled_documents_help(learner):
    train, test = texts(each=150, noise=0.1, length=8), texts(seed=1, each=60, noise=0.1, length=8)
    few = f"{learner} labelled-fraction=0.005"
    assert accuracy(few, train, test) > accuracy(f"{few} em-rounds=0", train, test) + 0.08


def test_the_default_learner_drops_guesses_that_mislead_it():
    # The words cluster by topic, but the class is the first word alone.
    def marked(pairs):
        return [
            (("ask", "tell")[n % 2], ("ask ", "tell ")[n % 2] + t) for n, (_, t) in enumerate(pairs)
        ]

    train, test = marked(texts(each=200, length=20)), marked(texts(seed=1, length=20))
    assert accuracy("labelled-fraction=0.2", train, test) > 0.95


def test_hidden_labels_are_not_looked_at():
    both = corpus(TRAIN)
    model, _ = experiment.train(both, chosen("multinomial labelled-fraction=0"))
    rotated = [(TRAIN[at - 1][0], text) for at, (_, text) in enumerate(TRAIN)]
    other, _ = experiment.train(corpus(rotated), chosen("multinomial labelled-fraction=0"))
    assert np.array_equal(model.fitted.predictor.weights, other.fitted.predictor.weights)


def test_selection_inside_the_folds_finds_nothing_in_noise():
    chance = np.random.default_rng(0)
    words = chance.integers(3000, size=(200, 60))
    noise = corpus([("ab"[at % 2], " ".join(f"w{n}" for n in row)) for at, row in enumerate(words)])
    tested = experiment.test(
        noise, chosen("multinomial keep=100"), folds.stratified(noise.labels, 5)
    )
    assert tested.accuracy < 0.62  # selecting on all the documents first gives about 0.9


@pytest.mark.parametrize("topics", [TOPICS, MAIL])
@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_calibration_mends_overconfidence(method, topics):
    # Repeating a text multiplies naive Bayes's confidence, and adds no evidence.
    loud = corpus([(a, f"{b} " * 8) for a, b in texts(topics, 200, noise=0.5)])
    splits = folds.stratified(loud.labels, 3)
    before, after = (
        metrics.brier(experiment.test(loud, chosen(f"multinomial calibration={how}"), splits))
        for how in ("none", method)
    )
    assert after < 0.85 * before


def test_isotonic_agrees_with_scikit_learn():
    chance = np.random.default_rng(0)
    odds, fresh = chance.normal(size=300).round(1), np.linspace(-4, 4, 50)
    labels = (chance.normal(size=300) < odds).astype(int)
    ours = calibration.isotonic(np.outer(odds, [0, 1]), labels).apply(np.outer(fresh, [0, 1]))
    expected = IsotonicRegression(out_of_bounds="clip").fit(odds, labels).predict(fresh)
    assert np.exp(ours[:, 1]) == pytest.approx(expected, abs=1 / 599)


def test_platt_finds_the_slope_for_many_classes():
    chance = np.random.default_rng(0)
    scores = chance.normal(size=(5000, 4))
    labels = np.array([chance.choice(4, p=row) for row in np.exp(normalised(2 * scores))])
    assert calibration.platt(scores, labels).slope[0] == pytest.approx(2, rel=0.07)
