"""The parts of the report that are the same for every corpus: its methods, and their sources."""

from collections.abc import Iterator

from classifier.study.report.blocks import Block, Formula, Heading, Paragraph

_REFERENCES = (
    "A. McCallum and K. Nigam (1998). A comparison of event models for naive Bayes text "
    "classification. AAAI Workshop on Learning for Text Categorization, 41-48.",
    "T. G. Dietterich (1998). Approximate statistical tests for comparing supervised "
    "classification learning algorithms. Neural Computation 10(7), 1895-1923.",
    "C. Nadeau and Y. Bengio (2003). Inference for the generalization error. Machine Learning. "
    "doi:10.1023/A:1024068626366.",
    "J. Platt (1999). Probabilistic outputs for support vector machines and comparisons to "
    "regularized likelihood methods. Advances in Large Margin Classifiers, MIT Press.",
    "B. Zadrozny and C. Elkan (2002). Transforming classifier scores into accurate multiclass "
    "probability estimates. KDD 2002, 694-699.",
    "S. Wang and C. D. Manning (2012). Baselines and bigrams: simple, good sentiment and topic "
    "classification. ACL 2012, 90-94.",
)
RIVALS = {
    "softmax": "Softmax regression gives each class a weight for each word, and chooses them all "
    "together to make the training labels likely, under a penalty on their size.",
    "tree": "The decision tree asks at each node about the word that most lowers the entropy of "
    "the classes.",
    "bernoulli": "Bernoulli naive Bayes [1] notes only whether each word is present, and counts "
    "an absent word as evidence too.",
    "complement": "Complement naive Bayes estimates each class from all the other classes' "
    "documents, and picks the class whose complement fits worst.",
}


def naive_bayes() -> Iterator[Block]:
    yield Heading("Naive Bayes", 3)
    yield Paragraph(
        "Multinomial naive Bayes [1] takes the words of a document to be independent, given its "
        "class. If the word w occurs f(w, d) times in the document d, the chosen class is"
    )
    yield Formula(
        r"\hat{c} = \mathrm{arg\,max}_c \left[ \ln P(c) + \sum_{w \in V}\, f(w, d) \ln P(w \mid c) "
        r"\right]",
        "the class c with the largest ln P(c) plus the sum of f(w, d) ln P(w|c)",
    )
    yield Paragraph(
        "Words outside the vocabulary V are ignored. The prior P(c) is the class's share of the N "
        "training documents. P(w|c) comes from the word's count n(w, c) in that class, with α "
        "added to every count; α = 1 is Laplace's add-one smoothing."
    )
    yield Formula(
        r"P(c) = \dfrac{N_c}{N} \qquad P(w \mid c) = \dfrac{n(w, c) + \alpha}"
        r"{\sum_{v \in V}\, n(v, c) + \alpha |V|}",
        "P(c) = Nc / N, and P(w|c) = (n(w, c) + α) / (all the words of c + α |V|)",
    )


def measures() -> Iterator[Block]:
    yield Heading("Measures and tests", 3)
    yield Paragraph(
        "Accuracy is the share of test documents that get their true class, and its interval is "
        "Wilson's. For one class, precision P is the share of its guesses that are right, and "
        "recall R the share of its documents that are found. The Brier score B is the mean "
        "squared gap between a stated probability p and the outcome y, which is 1 or 0; with more "
        "than two classes it is summed over them."
    )
    yield Formula(
        r"F_1 = \dfrac{2PR}{P + R} \qquad B = \dfrac{1}{n}\, \sum_{i=1}^{n}\, (p_i - y_i)^2",
        "F1 = 2PR / (P + R), and B is the mean of (p - y) squared",
    )
    yield Paragraph(
        "Two set-ups are compared on the same documents. McNemar's test [2], in its exact form, "
        "asks whether the a documents that only one gets right and the b that only the other does "
        "could be tosses of a fair coin. With k folds, the paired t-test takes the mean and the "
        "variance of the folds' differences d in accuracy, corrected because folds share their "
        "training documents [3]."
    )
    yield Formula(
        r"p = 2 \sum_{i=0}^{\min(a, b)} \binom{a + b}{i}\, 2^{-(a + b)} \qquad "
        r"t = \dfrac{\bar{d}}{\sqrt{(1/k + 1/(k - 1))\, s_d^2}}",
        "p is twice the binomial tail, and t = mean(d) / sqrt((1/k + 1/(k - 1)) var(d))",
    )


def selection() -> Iterator[Block]:
    yield Paragraph(
        "Words are ranked in two ways. Chi-squared sets the observed counts O of documents with "
        "and without the word, in each class, against the counts E that independence would give. "
        "TF-IDF damps the word's count and discounts a word that is in many documents, N(w) of N; "
        "each document is scaled to unit length, and the values are summed."
    )
    yield Formula(
        r"\chi^2(w) = \sum\, \dfrac{(O - E)^2}{E} \qquad \mathrm{tfidf}(w, d) = (1 + \ln f(w, d)) "
        r"\left(1 + \ln \dfrac{1 + N}{1 + N(w)}\right)",
        "chi-squared sums (O - E)² / E; tfidf = (1 + ln f) (1 + ln((1 + N) / (1 + N(w))))",
    )


def calibration() -> Iterator[Block]:
    yield Paragraph(
        "Naive Bayes counts related words as independent evidence, so its probabilities are "
        "extreme. Calibration maps each score s to the rate seen on inner folds of the training "
        "documents. Isotonic regression [5] fits any rising curve. Platt scaling [4] fits a slope "
        "a, and a shift b for each class:"
    )
    yield Formula(
        r"P(c \mid d) = \dfrac{\exp(a\, s_c + b_c)}{\sum_k\, \exp(a\, s_k + b_k)}",
        "P(c|d) is the softmax of a s + b",
    )


def weighting() -> Iterator[Block]:
    yield Paragraph(
        "The extension [6] starts from each feature's log-count ratio r, and scales the document's "
        "values x by its root. It learns weights θ that part each class from the rest by a margin, "
        "so that repeated evidence counts once: y is 1 for the class and -1 for the rest, and C is "
        "the cost of an error. The result is blended with plain naive Bayes and calibrated. It "
        "also uses word pairs and pieces of words, and it is hamwise's default learner."
    )
    yield Formula(
        r"r_w = \ln \dfrac{P(w \mid c)}{P(w \mid \mathrm{not}\ c)} \qquad \min_\theta\ "
        r"\dfrac{1}{2} \|\theta\|^2 + C\, \sum_i\, \max(0,\ 1 - y_i\, \theta \cdot "
        r"(\sqrt{|r|} \circ x_i))^2",
        "r = ln(P(w|c) / P(w|not c)), and θ minimises its squared length plus C times the squared "
        "hinge loss",
    )


def references() -> Iterator[Block]:
    yield Heading("References", 2)
    for number, reference in enumerate(_REFERENCES, 1):
        yield Paragraph(f"[{number}] {reference}")
