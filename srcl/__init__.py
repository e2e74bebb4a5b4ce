"""Grade images from graded examples by sparse range-constrained coding."""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"
