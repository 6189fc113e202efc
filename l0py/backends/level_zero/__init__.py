"""The Level Zero back end."""

from l0py.backends.level_zero._discovery import discover

__all__ = ["discover"]
