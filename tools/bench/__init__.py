"""Benchmarks of l0py beside its peers: `python -m tools.bench --help`."""
