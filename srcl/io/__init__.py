"""Read photographs, masks, grade tables and models, and write models and reports."""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
