"""The game for language models: a prompt, a parser, an agent, and puzzles with exact answers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
