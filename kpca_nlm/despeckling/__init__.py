"""The default filter: a network that is told the level of the speckle."""

from kpca_nlm.despeckling._despeckler import Despeckler, despeckle

__all__ = ["Despeckler", "despeckle"]
