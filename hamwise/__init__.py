"""A statistical spam filter.

>>> import hamwise
>>> hamwise.load().classify(b"Subject: Re: lunch\\n\\nShall we say noon?").verdict
'ham'
"""

from classifier.errors import HamwiseError
from classifier.labels import Evidence
from classifier.scoring.verdict import Verdict
from hamwise.api import Filter, load

__all__ = ["Evidence", "Filter", "HamwiseError", "Verdict", "load"]
__version__ = "0.1.0"
