"""Prove or refute that a state abstraction is Markov, and say what it costs.

The names exported here and by the modules in docs/api.md are the public API; the rest is internal.
Each is imported when it is first used, since some need libraries that load slowly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
