"""Hypothesis classes. Each is one module behind the protocol of `protocol.py`."""

from occamjax.hypotheses.conjunctions import Conjunctions
from occamjax.hypotheses.protocol import Hypotheses
from occamjax.hypotheses.stumps import Stumps
from occamjax.hypotheses.trees import Trees
from occamjax.hypotheses.union import Union

__all__ = ["Conjunctions", "Hypotheses", "Stumps", "Trees", "Union"]
