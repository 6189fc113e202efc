"""The part of the back ends' interface that changes the launches of a closed list."""

from l0py.backends._interface cimport Launch, NativeList


cdef class NativeEditor:
    """Changes the launches of the one list that `NativeContext.create_mutable_list` returned it with."""

    cdef object identify(self, NativeList commands, const Launch* launch):
        """Return an id for the launch, or None if it can't be changed later. It must be appended next."""
        raise NotImplementedError

    cdef bint change(
        self, NativeList commands, identity, const Launch* old, const Launch* new
    ) except -1:
        """Change a launch's arguments and sizes, in a list that is closed and not in flight.

        If this returns False or raises, the list must be reset before any other use.
        """
        raise NotImplementedError

    def needs_plain_list(self, error: BaseException) -> bool:
        """Whether a launch failed with this error only because the list is mutable."""
        raise NotImplementedError
