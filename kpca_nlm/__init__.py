"""Remove ultrasound speckle with kernel PCA non-local means, OBNLM and plain NLM."""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
