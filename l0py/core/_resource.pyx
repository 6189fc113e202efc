"""The base class of the public objects, the lock that lists and kernels use, and helpers for timeouts.

A host wait is cut into short slices, so that Ctrl-C and the deadline can be checked between them.
"""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF, PyObject
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.unistd cimport usleep

from l0py.backends cimport _process as process
from l0py.backends._interface cimport Native, NativeContext
from l0py.backends._locks cimport CORE, disown, lock_until_return, publish
from l0py.raw.capi cimport ZE_RESULT_ERROR_DEVICE_LOST

from typing import TYPE_CHECKING

from l0py._errors import (
    ArgumentError,
    ClosedError,
    DeviceLostError,
    Error,
    ResultCode,
    UnsupportedError,
    UnsupportedValueError,
    WaitTimeoutError,
)

if TYPE_CHECKING:
    from typing import Any, NoReturn, Self

cdef double SLICE = 0.05  # A wait checks for Ctrl-C at this interval, in seconds.
cdef double STARVED = 0.002  # A thread that has waited this many seconds for a guard gets it next.


@cython.final
cdef class ContextScope:
    """The state that a context's objects share. `schedule` is the part that orders their commands."""

    schedule: Any

    def __init__(self, NativeContext context, schedule: object) -> None:
        self.root, self.schedule = context.root(), schedule

    cdef int refuse(self) except -1:
        if process.forked:
            process.refuse_fork()
        raise DeviceLostError(
            "An earlier call",
            ResultCode(<int>ZE_RESULT_ERROR_DEVICE_LOST, "ZE_RESULT_ERROR_DEVICE_LOST"),
            "the device was lost, and with it this context's memory and work. "
            "It stays lost for this process, in a new context too: only a new process helps.",
        )


cdef class Resource:
    """The base class of the objects that wrap a driver handle.

    The handle is destroyed once this object is closed or collected, and no other object or unfinished work
    needs it. A `with` block closes the object at its end.
    """

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(f"{type(self).__name__} objects come from a Context and aren't constructed directly.")

    cdef void adopt(self, Native native, ContextScope scope, uint64_t reach) noexcept:
        """Open this object, with a reference to `native`."""
        self.native, self.scope, self.reach, self.is_open = native, scope, reach, True
        disown(self)

    cdef Native open_native(self):
        lock_until_return(CORE)
        if self.native is None:
            raise ClosedError(f"This {type(self).__name__} is closed.")
        usable(self.scope)
        return self.native

    cdef Native claim(self, ContextScope scope, uint64_t device, str role):
        """Return the native object, after checking that a command in the context `scope` can use it.

        `device` is a mask of devices, of which at least one must be able to access the object. `role` is what
        error messages call the object, such as the name of a parameter.
        """
        lock_until_return(CORE)
        if self.native is None:
            raise ClosedError(f"{role} is a closed {type(self).__name__}.")
        if self.scope is not scope:
            raise ArgumentError(f"{role} belongs to another context. Make it from the same one.")
        if not self.reach & device:
            raise UnsupportedValueError(
                f"{role} belongs to another device, which this one can't reach. "
                "Make it with that `device=`, or move the data through a host buffer."
            )
        return self.native

    @property
    def handle(self) -> int:
        """The driver's handle, as an integer. It is valid until this object is closed.

        Raises `UnsupportedError` if the back end has no single handle for this kind of object.
        """
        lock_until_return(CORE)
        handle = self.open_native().handle
        if not handle:
            raise UnsupportedError(
                f"This {type(self).__name__} has no handle, because on this back end it isn't a single "
                "object of the driver's."
            )
        return handle

    @property
    def closed(self) -> bool:
        """Whether the object has been closed."""
        return self.native is None

    def close(self) -> None:
        """Release this object. Returns at once, and closing again does nothing.

        Objects that were made from this one, views of it and unfinished work keep alive what they need. Using
        this object in a later call raises `ClosedError`.
        """
        lock_until_return(CORE)
        mark_closed(self)
        # Their destructors can let other threads run, so clear both fields first.
        native, scope = self.native, self.scope
        self.native = self.scope = None
        del native, scope

    def __enter__(self) -> Self:
        self.open_native()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            f"{type(self).__name__} objects hold a driver's handle and can't be pickled or copied."
        )

    def _describe(self) -> str:
        return ""

    def __repr__(self):
        lock_until_return(CORE)
        details = "closed" if self.native is None else self._describe()
        return f"<l0py.{type(self).__name__} {details}".rstrip() + ">"


cdef void mark_closed(Resource resource) noexcept:
    """Clear `is_open` under the object's own lock. Call this before clearing any other field.

    The fast path of a launch holds that lock instead of the core lock, and reads the fields if `is_open`.
    """
    lock_until_return(<PyObject*>resource)
    resource.is_open = False


def set_module(type compiled not None, str module) -> None:
    """Set a compiled class's `__module__`. Python derives it from `tp_name`, and refuses to assign it."""
    cdef bytes name = f"{module}.{compiled.__name__}".encode()
    Py_INCREF(name)  # `tp_name` points into these bytes, so they must never be freed.
    (<PyTypeObject*>compiled).tp_name = name


def adopt(Resource resource not None, Native native: Any, ContextScope scope, uint64_t reach) -> None:
    """`Resource.adopt`, for modules that aren't compiled."""
    lock_until_return(CORE)
    resource.adopt(native, scope, reach)


def open_native(Resource resource not None) -> Any:
    """Return the native object. Raises after a close, the loss of the device, or a fork."""
    return resource.open_native()


def claim(Resource resource not None, ContextScope scope, uint64_t device, str role) -> Any:
    """`Resource.claim`, for modules that aren't compiled."""
    return resource.claim(scope, device, role)


cdef class Guard:
    """A lock that stays held while its thread is in the driver, unlike the GIL and the core lock.

    Taking a free guard is one store, or one atomic operation without the GIL. A thread in a loop of launches
    releases it only for moments, so a waiting thread might never see it free. One that has waited long
    therefore becomes the `heir`, and the guard is handed straight to it.
    """


cdef void hand_to_heir(Guard guard) noexcept:
    lock_until_return(CORE)
    publish(&guard.owner, guard.heir)
    guard.heir = 0


cdef int refuse_reentry(Guard guard) except -1:
    if guard.owner == pthread_self():
        raise Error(
            "A signal handler or a finalizer used an l0py object while the call that it interrupted was "
            "using it. Set a flag there, and use the object after that call has returned."
        )
    return 0


cdef dict firm_waits = {}  # Maps each thread that is in a FIRM wait to the guard that it waits for.


cdef bint await_turn(Guard guard, double deadline=INFINITY, Patience patience=INTERRUPTIBLE) except -1:
    """Wait until the guard is free, without taking it, and return False.

    With UNLESS_NEEDED, return True instead if the owner is itself waiting for this thread, so that the wait
    would deadlock.
    """
    cdef unsigned long me = pthread_self()
    cdef double since = now()
    refuse_reentry(guard)
    try:
        if patience == FIRM:
            firm_waits[me] = guard
        while guard.owner and guard.owner != me:
            if patience == UNLESS_NEEDED and (<Guard>firm_waits.get(guard.owner, guard)).owner == me:
                return True
            if not guard.heir and now() - since > STARVED:
                guard.heir = me
            with nogil:
                usleep(20)
            if patience != FIRM and guard.owner and guard.owner != me:
                keep_waiting(deadline)
    finally:
        if patience == FIRM:
            firm_waits.pop(me, None)
        if guard.heir == me:
            guard.heir = 0
        if guard.owner == me:
            publish(&guard.owner, 0)
    return False


cdef double now() noexcept:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + time.tv_nsec * 1e-9


cdef double deadline_after(object timeout) except? -1:
    cdef double seconds = -1
    if timeout is None:
        return INFINITY
    try:
        seconds = timeout
    except (TypeError, OverflowError):
        pass
    if not seconds >= 0:
        raise ArgumentError(f"timeout is a number of seconds from 0 up, or None, but got {timeout!r}.")
    return now() + seconds


cdef uint64_t next_slice(double deadline) noexcept:
    return <uint64_t>(1e9 * (SLICE if deadline == INFINITY else max(0.0, min(SLICE, deadline - now()))))


cdef int keep_waiting(double deadline) except -1:
    PyErr_CheckSignals()
    if now() >= deadline:
        raise WaitTimeoutError("The wait ran past its timeout. The work is still in flight.")
    return 0
