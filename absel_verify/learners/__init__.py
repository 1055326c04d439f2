"""Learners, and small problems to run them on. docs/regret.md describes them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
