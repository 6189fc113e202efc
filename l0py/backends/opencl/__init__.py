"""The fallback: Level Zero's model on any OpenCL device that takes SPIR-V."""

from l0py.backends.opencl._discovery import discover

__all__ = ["discover"]
