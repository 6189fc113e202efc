"""The core lock, which takes the place of the GIL in free-threaded Python.

Invariant: compiled code reads and changes what threads share only under the core lock. So each function that
Python can call, and each destructor that reaches beyond its own object, begins with
`lock_until_return(CORE)`. The one exception is the launch in `core/commands/_usual_launch.pxd`.

The lock is one of CPython's critical sections. A thread can take it again, and lets go of it whenever it
blocks or enters `with nogil`, as it would of the GIL, so the lock can't deadlock. Unlike the GIL, it isn't
let go between bytecodes. Where Python has a GIL, taking the lock compiles to nothing.

In free-threaded Python, an object also belongs to the thread that made it. If another thread drops that
thread's reference, CPython queues the object for its owner, who may be asleep. The destructor then runs late,
and the queueing can block, which lets go of the lock. So `disown` is called on each new object whose
destructor releases a driver resource, or that a timeline links to. Any thread can then free it at once.
"""

from cpython.ref cimport Py_INCREF, PyObject

import os


def _make_lock() -> None:
    global CORE
    lock = object()
    Py_INCREF(lock)
    CORE = <PyObject*>lock


_make_lock()
# A thread that was being handed the lock doesn't exist in a forked child, and would never let go of it.
os.register_at_fork(after_in_child=_make_lock)
