"""Runs a kernel on host data, checks what it writes, and searches for its fastest launch."""
