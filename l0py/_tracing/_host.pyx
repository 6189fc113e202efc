"""Times the host's calls of l0py's methods.

While a trace asks for it, a TimedCall takes each method's place in its class, so the methods need no
hook and cost nothing more at other times. It is compiled because a wrapper in Python would add a frame, and
warnings would then name that frame instead of the caller's line.
"""

cimport cython
from cpython.object cimport PyTypeObject
from cpython.type cimport PyType_Modified

from l0py.backends._locks cimport CORE, lock_until_return
from l0py.core.program._kernel cimport BoundKernel, Kernel

import pkgutil
import sys
import threading
from time import monotonic
from types import MethodType
from typing import TYPE_CHECKING

from l0py.core._resource import Resource

if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    _T = TypeVar("_T")

cdef tuple SPECIAL_METHODS = ("__init__", "__dlpack__")
cdef tuple FUNCTIONS = ("compile", "compile_source")

cdef list records = None  # The list that calls and ranges are added to. It is read under the core lock.
cdef bint timing = False  # Whether a trace wants the calls.
# A TimedCall is never dropped, since another thread may be inside it when the trace ends.
cdef list timed_calls = []
cdef object threads = threading.local()


@cython.final
cdef class HostThread:
    cdef tuple lane
    cdef bint in_call  # Calls that l0py makes itself count as part of the user's call.


cdef HostThread this_thread():
    cdef HostThread thread = getattr(threads, "own", None)
    if thread is None:
        thread = threads.own = HostThread()
        thread.lane = (threading.get_native_id(), threading.current_thread().name)
    return thread


def report(str category, str name, dict details: dict[str, Any], double start) -> None:
    """Record that this thread spent the time from `start` until now in a call or a range."""
    if records is not None:
        add_record((category, name, details, None, this_thread().lane, start, monotonic() - start))


cdef int add_record(tuple record) except -1:
    lock_until_return(CORE)
    if records is not None:
        records.append(record)
    return 0


def is_on() -> bool:
    return records is not None


def untimed(function: Callable[..., _T], *arguments: object) -> _T:
    """Call a function that the trace itself needs, and leave the calls that it makes out of the trace."""
    cdef HostThread thread = this_thread()
    cdef bint before = thread.in_call
    thread.in_call = True
    try:
        return function(*arguments)
    finally:
        thread.in_call = before


cdef dict launched(item):
    lock_until_return(CORE)  # Another thread may be closing the kernel.
    if type(item) is Kernel:
        return {"kernel": (<Kernel>item).name}
    if type(item) is BoundKernel and (<BoundKernel>item).kernel_handle is not None:
        return {"kernel": (<BoundKernel>item).kernel_handle.signature.name}
    return {}


@cython.final
cdef class TimedCall:
    cdef object owner  # A class, or the package.
    cdef str name
    cdef readonly object __wrapped__

    __wrapped__: Any

    def __init__(self, owner: object, str name) -> None:
        self.owner, self.name, self.__wrapped__ = owner, name, vars(owner)[name]

    def __call__(self, /, *arguments: object, **options: object) -> Any:
        if not timing:
            return self.__wrapped__(*arguments, **options)
        cdef HostThread thread = this_thread()
        if thread.in_call:
            return self.__wrapped__(*arguments, **options)
        name = self.name
        if arguments and isinstance(self.owner, type):
            name = type(arguments[0]).__name__ + ("" if name == "__init__" else f".{name}")
        cdef dict details = launched(arguments[1]) if len(arguments) > 1 else {}
        cdef double start = monotonic()
        thread.in_call = True
        try:
            return self.__wrapped__(*arguments, **options)
        except BaseException as error:
            details["raised"] = type(error).__name__
            raise
        finally:
            thread.in_call = False
            report("call", name, details, start)

    def __get__(self, instance: object, kind: type | None) -> Any:
        # Code that looks at the class itself sees no change.
        return self.__wrapped__ if instance is None else MethodType(self, instance)

    def __getattribute__(self, name):
        own = name in ("__wrapped__", "__class__", "__call__", "__reduce__", "__reduce_ex__")
        return object.__getattribute__(self, name) if own else getattr(self.__wrapped__, name)

    def __reduce__(self):
        return pkgutil.resolve_name, (f"l0py:{self.name}",)

    cdef replace(self, old, new):
        """Put `new` in the place of `old`, unless the program has put a method of its own there."""
        cdef dict members
        if isinstance(self.owner, type):
            # Python won't assign to the attributes of a compiled class.
            members = <dict>(<PyTypeObject*>self.owner).tp_dict
            if members.get(self.name) is old:
                members[self.name] = new
                PyType_Modified(<type>self.owner)
        elif getattr(self.owner, self.name) is old:
            setattr(self.owner, self.name, new)


cdef find_methods(kind):
    for name, member in vars(kind).items():
        is_public = not name.startswith("_") or name in SPECIAL_METHODS and kind is not Resource
        if is_public and callable(member) and not isinstance(member, staticmethod):
            timed_calls.append(TimedCall(kind, name))
    for subclass in kind.__subclasses__():
        if subclass.__module__.partition(".")[0] == "l0py":
            find_methods(subclass)


def set_records(list to: list[Any] | None, bint calls) -> None:
    """Send ranges to the list, and with `calls` the calls too. Only one thread at a time may call this."""
    global records, timing
    lock_until_return(CORE)
    cdef TimedCall call
    if calls and not timed_calls:
        find_methods(Resource)
        timed_calls.extend([TimedCall(sys.modules["l0py"], name) for name in FUNCTIONS])
    records, timing = to, calls
    for call in timed_calls:
        if calls:
            call.replace(call.__wrapped__, call)
        else:
            call.replace(call, call.__wrapped__)
