"""A statistical spam filter.

>>> import hamwise
>>> hamwise.load().classify(b"Subject: Re: lunch\\n\\nShall we say noon?").verdict
'ham'
"""

from classifier.errors import HamwiseError
from classifier.labels import Evidence
from classifier.scoring.verdict import Verdict
from hamwise.api import Filter, load
from hamwise.classifiers import Classifier, Prediction, load_classifier, train

__all__ = [
    "Classifier",
    "Evidence",
    "Filter",
    "HamwiseError",
    "Prediction",
    "Verdict",
    "load",
    "load_classifier",
    "train",
]
__version__ = "0.2.0"
