"""Check a fitted Bayesian model: what is wrong, how sure that is, and what to try next.

Start with `audit(fit, model)`. The public names are listed in `__init__.pyi`, and each is imported
on first use, so importing this is instant.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
