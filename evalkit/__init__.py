"""Evaluate LLM apps and agents from a notebook. Every name loads on first use, so importing is quick."""

import lazy_loader

__version__ = "0.2.0"

# The public names are listed once, in __init__.pyi, for type checkers and for this loader.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
