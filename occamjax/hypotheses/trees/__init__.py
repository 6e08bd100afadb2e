"""Decision trees: their code, their exact searches, and an anytime search for the rest."""

from occamjax.hypotheses.trees.code import Trees

__all__ = ["Trees"]
