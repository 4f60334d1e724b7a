"""What learns from samples, each beside its exact target.

Every estimator takes `runs` and `seed`, and run r is the same whatever the number of runs or
threads. With `path` (True, a number of checkpoints, or a list of counts) it also reports where
each run stood along the way.
"""

import lazy_loader

# __init__.pyi lists the names. Each is imported when first used, so that start-up is fast.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
