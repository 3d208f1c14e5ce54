"""What a model has learned, in a form that people read."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from classifier.models.model import Model
from classifier.study.learners import bayes
from classifier.study.learners.linear import Linear
from classifier.study.learners.tree import Tree
from classifier.study.text_model import TextModel
from classifier.text import printable

TopWords = dict[str, list[tuple[str, float]]]

_PIECE = re.compile(r"\[.+\]")
_SHAPE = re.compile(r"<.*0.*>")


def top_words(model: TextModel, how_many: int) -> TopWords:
    """For each class, the words whose weight most exceeds their mean weight in the others."""
    predictor, words = model.fitted.predictor, model.words()
    if isinstance(predictor, Linear) and predictor.weights.any():
        weights = predictor.weights
    else:
        weights = bayes.log_shares(model.counts().astype(float), model.setup.smoothing)
    whole = np.array([not (model.setup.characters and _PIECE.fullmatch(w)) for w in words], bool)
    mean, top = weights.mean(axis=0), {}
    for name, own in zip(model.classes, weights, strict=True):
        leads = (own - mean) * whole * len(weights) / (len(weights) - 1)
        best = np.argsort(-leads, kind="stable")[:how_many].tolist()
        top[name] = [(words[column], float(leads[column])) for column in best if leads[column] > 0]
    return top


def most_frequent(model: TextModel, how_many: int) -> TopWords:
    """For each class, the words that training saw most often in it, with their counts."""
    words, top = model.words(), {}
    for name, counts in zip(model.classes, model.counts() * _single(model, words), strict=True):
        least = max(np.sort(counts)[-how_many:][0], 1)
        ranked = sorted(np.flatnonzero(counts >= least), key=lambda at: (-counts[at], words[at]))
        top[name] = [(words[at], counts[at].item()) for at in ranked[:how_many]]
    return top


def _single(model: TextModel, words: list[str]) -> np.ndarray:
    """Pieces, pairs and shapes would crowd out the words that they are made of."""
    setup = model.setup
    made = [
        " " in word
        or bool(setup.characters and _PIECE.fullmatch(word))
        or bool(setup.shapes and _SHAPE.fullmatch(word))
        for word in words
    ]
    return ~np.array(made, bool)


def top_evidence(model: Model, raws: Iterable[bytes], how_many: int) -> TopWords:
    """For the filter's model, which keeps no words: what weighs most, in all, in this mail."""
    totals: dict[str, float] = defaultdict(float)
    for raw in raws:
        for group, text, weight in model.explain(raw):
            if text:
                totals[f"{group}: {text}"] += weight
    ranked = sorted(totals.items(), key=lambda item: item[1])
    return {
        "ham": [(text, -weight) for text, weight in ranked[:how_many] if weight < 0],
        "spam": [(text, weight) for text, weight in ranked[::-1][:how_many] if weight > 0],
    }


def tree_levels(model: TextModel, tree: Tree, levels: int) -> dict[str, Any]:
    """The root. A node that asks about a `word` has `branches`, if they are within `levels`."""
    words, edges = model.words(), [f"{edge:g}" for edge in tree.edges[1:]]
    answers = ["absent", *(f"up to {edge}" for edge in edges)]
    answers.append(f"over {edges[-1]}" if edges else "present")

    def node(at: int, level: int) -> dict[str, Any]:
        likeliest = model.classes[tree.shares[at].argmax()]
        found: dict[str, Any] = {"documents": int(tree.sizes[at]), "label": likeliest}
        if tree.asks[at] >= 0:
            found["word"] = words[tree.asks[at]]
            if level < levels:
                children = enumerate(answers, tree.branches[at])
                found["branches"] = {answer: node(child, level + 1) for child, answer in children}
        return found

    return node(0, 0)


def tree_lines(node: dict[str, Any], answer: str = "", indent: int = 0) -> Iterator[str]:
    asks = f'"{node["word"]}"?' if "word" in node else f"=> {node['label']}"
    yield printable(f"{'    ' * indent}{answer}{asks} ({node['documents']:,} documents)")
    for reply, child in node.get("branches", {}).items():
        yield from tree_lines(child, f"{reply}: ", indent + 1)
