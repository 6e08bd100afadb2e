"""From error counts and code lengths to bounds on the true error rate. See docs/bounds.md."""

from occamjax.bounds.arguments import METHODS, check_confidence
from occamjax.bounds.inequalities import lower_bound, upper_bound

__all__ = ["METHODS", "check_confidence", "lower_bound", "upper_bound"]
