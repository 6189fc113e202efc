"""Compiled kernels, their sources and headers. Installed as l0py._kernels."""
