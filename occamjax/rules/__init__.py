"""Plain predictors that print themselves. They use NumPy alone, and know nothing of codes or kernels."""

from occamjax.rules.conjunction import Conjunction
from occamjax.rules.literal import Literal
from occamjax.rules.rule import Constant, Rule
from occamjax.rules.tree import Split

__all__ = ["Conjunction", "Constant", "Literal", "Rule", "Split"]
