"""Leak-free classification of multi-site resting-state fMRI.

Names are imported on first use, so that the command line starts quickly. `__init__.pyi` lists them.
"""

import lazy_loader

from neurosite.support import address_space

address_space.reduce_reservations()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
