"""Runs functions side by side, for the tests of threads."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

THREADS = 4


def rounds(count):
    """A range of that many rounds, times L0PY_TEST_ROUNDS for a longer hunt."""
    return range(count * int(os.environ.get("L0PY_TEST_ROUNDS", "1")))


def side_by_side(*functions, meanwhile=()):
    """Starts the functions at the same moment, each on its own thread, and returns their results.

    Each function of `meanwhile` is called over and over, on a thread of its own, until they have ended.
    """
    start, ended = threading.Barrier(len(functions) + len(meanwhile)), threading.Event()

    def once(function):
        start.wait()
        return function()

    def repeat(function):
        start.wait()
        function()
        while not ended.is_set():
            function()

    sys.setswitchinterval(1e-5)  # For a back end that has turned the GIL on.
    with ThreadPoolExecutor(start.parties) as threads:
        repeating = [threads.submit(repeat, function) for function in meanwhile]
        try:
            results = [future.result() for future in [threads.submit(once, each) for each in functions]]
        finally:
            ended.set()
    for future in repeating:
        future.result()
    return results


def together(function, count=THREADS, *, meanwhile=()):
    """Calls `function(index)` on that many threads at once."""
    return side_by_side(*(partial(function, index) for index in range(count)), meanwhile=meanwhile)
